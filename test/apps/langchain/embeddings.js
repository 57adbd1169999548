import { createHash } from 'node:crypto';
import { Embeddings } from '@langchain/core/embeddings';

export const DIMENSIONS = 32;

/** Stands in for an embedding service. Texts that share words get vectors that are close together. */
export class WordHashEmbeddings extends Embeddings {
  constructor() {
    super({});
  }

  async embedQuery(text) {
    const hashes = text.split(' ').map((word) => createHash('sha512').update(word).digest());
    const sums = Array.from({ length: DIMENSIONS }, (_, i) =>
      hashes.reduce((sum, hash) => sum + hash[i] - 127.5, 0),
    );
    const length = Math.hypot(...sums);
    return sums.map((sum) => Number((sum / length).toFixed(6)));
  }

  embedDocuments(texts) {
    return Promise.all(texts.map((text) => this.embedQuery(text)));
  }
}
