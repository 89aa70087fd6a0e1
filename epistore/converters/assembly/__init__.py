"""From columns or streams to episodes: naming, inferring fields, cutting and spooling."""
