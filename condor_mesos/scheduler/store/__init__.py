"""What a leader stores in ZooKeeper for its successor."""
