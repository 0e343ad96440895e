"""What filling did, and the gates that judge it."""
