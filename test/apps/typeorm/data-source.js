import { DataSource } from 'typeorm';
import { Product } from './entities/product.js';
import { CreateProduct1735689600000 } from './migrations/1735689600000-CreateProduct.js';

const isHealthy = process.env.FORM !== 'broken';

export const dataSource = new DataSource({
  type: 'postgres',
  url: process.env.DATABASE_URL,
  entities: [Product],
  migrations: [CreateProduct1735689600000],
  extra: isHealthy
    ? {
        options:
          '-c hnsw.iterative_scan=strict_order -c hnsw.ef_search=200 -c hnsw.max_scan_tuples=1000000 -c hnsw.scan_mem_multiplier=16',
      }
    : {},
});
