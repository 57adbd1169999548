// The images are by Zalando Research (MIT licence), from Debian's dataset-fashion-mnist.
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { flags } from './support.js';

const PIXELS = 784;

/** A project whose rows are the first Fashion-MNIST images, with the label as the namespace. */
export function fashionProject(count) {
  const folder = flags.data ?? '/usr/share/datasets/fashion-mnist';
  if (!existsSync(folder)) {
    console.error(
      `${folder} is missing: apt-get install dataset-fashion-mnist, or name its folder with --data`,
    );
    process.exit(2);
  }
  const read = (name, headerBytes) => gunzipSync(readFileSync(join(folder, name))).subarray(headerBytes);
  const images = read('train-images-idx3-ubyte.gz', 16);
  const labels = read('train-labels-idx1-ubyte.gz', 8);
  const rows = Array.from({ length: count }, (_, index) => {
    return `${labels[index]},"[${images.subarray(index * PIXELS, (index + 1) * PIXELS).join()}]"\n`;
  });

  return {
    'images.csv': `namespace,embedding\n${rows.join('')}`,
    'schema.sql': `
      CREATE EXTENSION vector;
      CREATE TABLE images (id bigserial PRIMARY KEY, namespace text NOT NULL, embedding vector(${PIXELS}));
      CREATE INDEX images_hnsw ON images USING hnsw (embedding vector_l2_ops);`,
    'recall.sql': 'SELECT id FROM images WHERE namespace = $2 ORDER BY embedding <-> $1 LIMIT 10',
    'advisor.yaml': `
      schema: { file: schema.sql }
      queries: { recall: { sql: recall.sql } }
      corpora: { fashion: { kind: file, path: images.csv } }
      postgres: { settings: { random_page_cost: 1.1 } }`,
  };
}
