"""From files, folders and zips to items."""
