"""Reading a prompt into claims, and checking them against a picture."""
