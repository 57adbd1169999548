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
        options: '-c enable_indexscan=off',
      }
    : {},
});
