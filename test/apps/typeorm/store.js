import pgvector from 'pgvector';
import { dataSource } from './data-source.js';
import { embed } from './embeddings.js';
import { Product } from './entities/product.js';

const products = dataSource.getRepository(Product);

export function addProducts(shopId, names) {
  return products.save(names.map((name) => ({ shopId, name, embedding: embed(name) })));
}

export function withdrawProduct(id) {
  return products.softDelete(id);
}

/** TypeORM adds the filter that leaves out withdrawn products. */
export function searchProducts(shopId, text) {
  return products
    .createQueryBuilder('product')
    .where('product.shopId = :shopId', { shopId })
    .orderBy('product.embedding <=> :embedding')
    .setParameter('embedding', pgvector.toSql(embed(text)))
    .limit(12)
    .getMany();
}
