"""From shards and raw text to the steps of an epoch."""
