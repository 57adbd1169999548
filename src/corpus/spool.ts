import { closeSync, openSync, readSync, unlinkSync, writeSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { AdvisorError, at, messageOf } from '../core/index.js';
import { temporaryPathIn } from '../postgres/index.js';

const MEMORY_BYTES = 64 * 2 ** 20;

const forgotten = new FinalizationRegistry<number>(closeSync);

/**
 * A list of byte strings, of which all but the first few megabytes lie on disk. The file has no name,
 * so it goes with the process however that ends.
 */
export class Spool {
  /** One buffer, since a million small ones would cost more than their contents. */
  private held = new Uint8Array();
  /** Where each item ends. Those past `memoryBytes` are in the file, at the same offsets. */
  private ends: number[] = [];
  private file: number | undefined;

  constructor(private readonly memoryBytes = MEMORY_BYTES) {}

  get length(): number {
    return this.ends.length;
  }

  /** Copies the bytes, and returns their position in the list. */
  add(bytes: Uint8Array): number {
    const start = this.startOf(this.length);
    const end = start + bytes.length;
    if (end <= this.memoryBytes) this.hold(bytes, start);
    else this.write(bytes, start);
    return this.ends.push(end) - 1;
  }

  /** The bytes must not be changed. */
  get(position: number): Uint8Array {
    const [start, end] = [this.startOf(position), at(this.ends, position)];
    if (end <= this.memoryBytes || this.file === undefined) return this.held.subarray(start, end);
    const bytes = Buffer.allocUnsafe(end - start);
    readSync(this.file, bytes, 0, bytes.length, start);
    return bytes;
  }

  /** Frees the space at once. Otherwise that happens when the spool is no longer referred to. */
  close(): void {
    if (this.file !== undefined) closeSync(this.file);
    forgotten.unregister(this);
    [this.held, this.ends, this.file] = [new Uint8Array(), [], undefined];
  }

  /** At a multiple of four, so that an item can be read in place as floats. */
  private startOf(position: number): number {
    return 4 * Math.ceil((this.ends[position - 1] ?? 0) / 4);
  }

  private hold(bytes: Uint8Array, start: number): void {
    if (start + bytes.length > this.held.length) {
      const larger = new Uint8Array(Math.min(this.memoryBytes, 2 * (start + bytes.length)));
      larger.set(this.held);
      this.held = larger;
    }
    this.held.set(bytes, start);
  }

  private write(bytes: Uint8Array, start: number): void {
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
  }

  private open(): number {
    const path = temporaryPathIn(tmpdir());
    const file = openSync(path, 'wx+', 0o600);
    forgotten.register(this, file, this);
    unlinkSync(path);
    return file;
  }
}
