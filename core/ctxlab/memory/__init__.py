"""What an agent keeps outside its window: the scratch store and the playbook."""
