import { EntitySchema } from 'typeorm';
import { DIMENSIONS } from '../embeddings.js';

export const Product = new EntitySchema({
  name: 'Product',
  tableName: 'product',
  columns: {
    id: { type: Number, primary: true, generated: true },
    shopId: { type: 'uuid' },
    name: { type: String },
    embedding: { type: 'vector', length: DIMENSIONS, select: false },
    deletedAt: { type: 'timestamptz', nullable: true, deleteDate: true },
  },
});
