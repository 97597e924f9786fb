"""One file for each outside format, with its reader and its writer."""
