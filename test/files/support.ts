import { range } from '../../src/core/collections.js';
import { openRows } from '../../src/corpus/files/table.js';
import { readTypedRows, selectVector } from '../../src/corpus/files/values.js';
import { Random } from '../../src/corpus/random.js';
import { fileRef } from '../../src/project/text-file.js';
import { failureOf, inFolder } from '../support/project.js';

export const EMBEDDING = { name: 'embedding', type: 'vector', width: null };

/**
 * Reads the first of some files, with any second as its metadata. Each row comes back as an object.
 * `types` gives each column's type, and the rest are keys of the corpus.
 */
export const read = (files, column = EMBEDDING, { types = {}, ...hints } = {}) =>
  inFolder(files, async (root) => {
    const [data, metadata] = Object.keys(files).map((name) => fileRef(root, name));
    const table = await openRows({ data, metadata, hints }, 'whole', ['embedding', 'tenant', 'a', 'b']);
    const names = table.headings.map(({ name }) => name);
    const cells = [...names.keys()].filter((position) => names[position] !== 'embedding');
    const vector = selectVector(Math.max(0, names.indexOf('embedding')), column);
    const targets = cells.map((position) => ({
      name: names[position],
      type: types[names[position]] ?? 'text',
    }));
    const [rows, numbers] = [[], []];
    for await (const row of readTypedRows(table, { cells, vector }, targets)) {
      const embedding = row.vector instanceof Float32Array ? [...row.vector] : row.vector;
      const values = cells.map((position, index) => [names[position], row.cells[index]]);
      rows.push({ ...Object.fromEntries(values), embedding });
      numbers.push(row.number);
    }
    return { rows, numbers };
  });

export const rowsOf = async (...given) => (await read(...given)).rows;

/** An error on one line, as the terminal would show its parts. */
export async function errorOf(work) {
  const { file, line, message, help } = await failureOf(work);
  return `${[file, line].filter(Boolean).join(':')} ${message}; ${help}`;
}

const WRITERS = {
  f4: 'setFloat32',
  f8: 'setFloat64',
  i1: 'setInt8',
  i2: 'setInt16',
  i4: 'setInt32',
  i8: 'setBigInt64',
  u1: 'setUint8',
  u2: 'setUint16',
  u4: 'setUint32',
  u8: 'setBigUint64',
};

/** As np.save writes it. Values of a type that is not among WRITERS are given as their bits. */
export function npy(rows, { descr = '<f4', version = 1, order = 'False', shape } = {}) {
  const dict = `{'descr': '${descr}', 'fortran_order': ${order}, 'shape': (${shape ?? `${rows.length}, ${rows[0].length}`}), }`;
  const lead = Buffer.alloc(version === 1 ? 10 : 12);
  const text = `${dict.padEnd(127 - lead.length)}\n`;
  lead.write(`\x93NUMPY${String.fromCharCode(version)}`, 'latin1');
  lead.writeUInt16LE(text.length, 8);

  const size = Number(descr[2] ?? 8);
  const write = WRITERS[descr.slice(1)] ?? WRITERS[`u${size}`];
  const view = new DataView(new ArrayBuffer(rows.flat().length * size));
  rows.flat().forEach((value, index) => {
    view[write](index * size, write.includes('Big') ? BigInt(value) : value, descr[0] !== '>');
  });
  return Buffer.concat([lead, Buffer.from(text), Buffer.from(view.buffer)]);
}

export const fvecs = (rows) =>
  Buffer.concat(
    rows.flatMap((row) =>
      [Int32Array.of(row.length), Float32Array.from(row)].map(({ buffer }) => Buffer.from(buffer)),
    ),
  );

export const jsonLines = (rows) => rows.map((row) => `${JSON.stringify(row)}\n`).join('');

/** Vectors of eighths, which every format and float16 hold exactly. */
export function vectors(amount, purpose, width = 4) {
  const random = new Random(1, purpose);
  return range(amount).map(() => range(width).map(() => (random.below(160) - 80) / 8));
}

export const csv = (header, rows) =>
  [header, ...rows.map((row) => row.map((value) => (Array.isArray(value) ? `"[${value}]"` : value)))].join(
    '\n',
  );
