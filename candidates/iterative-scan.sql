-- Keep scanning until enough rows have passed the filter.
SET LOCAL hnsw.iterative_scan = strict_order;
