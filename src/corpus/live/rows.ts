import type { Hash } from 'node:crypto';
import { range, unique } from '../../core/index.js';
import type { TextRow } from '../../postgres/index.js';
import { packPoint, unpackPoint } from '../packed.js';
import type { Point } from '../points.js';
import type { Random } from '../random.js';
import { Spool } from '../spool.js';

/** Any number of tables may be sampled, and each has two spools. */
const MEMORY_BYTES = 4 * 2 ** 20;

/** One table's sampled rows, in the order in which they lay. All but the first few are on disk. */
export class SampledRows {
  private readonly vectors = new Spool(MEMORY_BYTES);
  private readonly cells = new Spool(MEMORY_BYTES);
  private kept: number[] = [];

  /** A row's cells are its values of the `copied` columns, and then its widths of the `measured` ones. */
  constructor(
    readonly copied: readonly string[],
    readonly measured: readonly string[],
  ) {}

  get length(): number {
    return this.kept.length;
  }

  add(vector: Point | null, cells: TextRow): void {
    this.vectors.add(packPoint(vector));
    this.kept.push(this.cells.add(new TextEncoder().encode(JSON.stringify(cells))));
  }

  /** Leaves rows out at random until there are no more than this. */
  thin(rows: number, random: Random): void {
    const chosen = new Set(random.shuffled(range(this.length)).slice(0, rows));
    this.kept = this.kept.filter((_, index) => chosen.has(index));
  }

  *[Symbol.iterator](): Generator<{ vector: Point | null; cells: TextRow }> {
    for (const position of this.kept) {
      yield { vector: unpackPoint(this.vectors.get(position)), cells: this.cellsAt(position) };
    }
  }

  /** The distinct values of a copied column. */
  valuesOf(column: string): string[] {
    const index = this.copied.indexOf(column);
    return unique(this.kept.flatMap((position) => this.cellsAt(position)[index] ?? []));
  }

  addTo(hash: Hash): void {
    hash.update(JSON.stringify([this.copied, this.measured]));
    for (const position of this.kept) {
      hash.update(this.vectors.get(position)).update(this.cells.get(position));
    }
  }

  private cellsAt(position: number): TextRow {
    return JSON.parse(new TextDecoder().decode(this.cells.get(position))) as TextRow;
  }
}
