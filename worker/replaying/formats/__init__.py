"""Files of CSV, JSON and Parquet, and dumps of topics, as streams of numbered records."""
