-- The usual first try: have the scan hand over 200 rows instead of 40.
SET LOCAL hnsw.ef_search = 200;
