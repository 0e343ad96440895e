"""Files and addresses: reaching them, their permissions, and their faults in a user's words."""
