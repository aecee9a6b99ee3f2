"""What every command that speaks to Kafka shares."""
