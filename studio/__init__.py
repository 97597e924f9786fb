"""What people touch, and the workflows that join the models to the workspace."""
