"""`deploy predict`: many sources, to lines, drawings and shards, here or on Ray."""
