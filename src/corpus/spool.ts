import { randomUUID } from 'node:crypto';
import { closeSync, openSync, readSync, unlinkSync, writeSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { at } from '../collections.js';
import { AdvisorError, messageOf } from '../errors.js';

const MEMORY_BYTES = 64 * 2 ** 20;
/** What it takes to hold an array, whatever is in it. */
const ITEM_BYTES = 200;

const forgotten = new FinalizationRegistry<number>(closeSync);

/**
 * A list of byte strings, of which all but the first few megabytes lie on disk. The file has no name,
 * so it goes with the process however that ends.
 */
export class Spool {
  private held: Uint8Array[] = [];
  private heldBytes = 0;
  /** Where each item in the file starts, and where the last one ends. */
  private offsets = [0];
  private file: number | undefined;

  constructor(private readonly memoryBytes = MEMORY_BYTES) {}

  get length(): number {
    return this.held.length + this.offsets.length - 1;
  }

  /** Takes the bytes over, and returns their position in the list. */
  add(bytes: Uint8Array): number {
    if (this.file === undefined && this.heldBytes + bytes.length <= this.memoryBytes) {
      this.heldBytes += bytes.length + ITEM_BYTES;
      return this.held.push(bytes) - 1;
    }
    const start = at(this.offsets, this.offsets.length - 1);
    try {
      this.file ??= this.open();
      for (let done = 0; done < bytes.length;) {
        done += writeSync(this.file, bytes, done, bytes.length - done, start + done);
      }
    } catch (error) {
      throw new AdvisorError(`the rows could not be kept in a temporary file: ${messageOf(error)}`, {
        help: 'set TMPDIR to a folder with room for the vectors',
      });
    }
    this.offsets.push(start + bytes.length);
    return this.length - 1;
  }

  /** The bytes must not be changed. */
  get(position: number): Uint8Array {
    const index = position - this.held.length;
    if (index < 0 || this.file === undefined) return at(this.held, position);
    const start = at(this.offsets, index);
    const bytes = Buffer.allocUnsafe(at(this.offsets, index + 1) - start);
    readSync(this.file, bytes, 0, bytes.length, start);
    return bytes;
  }

  /** Frees the space at once. Otherwise that happens when the spool is no longer referred to. */
  close(): void {
    if (this.file !== undefined) closeSync(this.file);
    forgotten.unregister(this);
    [this.held, this.offsets, this.file] = [[], [0], undefined];
  }

  private open(): number {
    const path = join(tmpdir(), `advisor-rows-${randomUUID()}`);
    const file = openSync(path, 'wx+', 0o600);
    forgotten.register(this, file, this);
    unlinkSync(path);
    return file;
  }
}
