"""The files that hold the messages of a bag: MCAP, ROS 1 and SQLite. No message is decoded here."""
