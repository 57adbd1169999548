import { closeSync, openSync, readSync, unlinkSync, writeSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { AdvisorError, at, messageOf } from '../core/index.js';
import { temporaryPathIn } from '../postgres/index.js';

const MEMORY_BYTES = 64 * 2 ** 20;

/** Closes the file of a spool that is garbage-collected without a call to `close`. */
const finalizer = new FinalizationRegistry<number>(closeSync);

/**
 * An append-only list of byte strings. The first 64 MB stay in memory, and later items go to a temporary file. That
 * file is unlinked as soon as it is opened, so it disappears with the process, however the process ends.
 */
export class Spool {
  /** The items in memory share one buffer, since a million small buffers would cost more than their contents. */
  private memory = new Uint8Array();
  /** The end offset of each item. An item that ends past `memoryBytes` is in the file, at the same offset. */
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
    if (end <= this.memoryBytes) this.writeToMemory(bytes, start);
    else this.writeToFile(bytes, start);
    return this.ends.push(end) - 1;
  }

  /** The result may be a view of the spool's own memory, so the caller must not change it. */
  get(position: number): Uint8Array {
    const start = this.startOf(position);
    const end = at(this.ends, position);
    if (end <= this.memoryBytes || this.file === undefined) return this.memory.subarray(start, end);
    const bytes = Buffer.allocUnsafe(end - start);
    readSync(this.file, bytes, 0, bytes.length, start);
    return bytes;
  }

  /** Frees the memory and the file now, instead of when the spool is garbage-collected. */
  close(): void {
    if (this.file !== undefined) closeSync(this.file);
    finalizer.unregister(this);
    this.memory = new Uint8Array();
    this.ends = [];
    this.file = undefined;
  }

  /** Each item starts at a multiple of four bytes, so that it can be read in place as floats. */
  private startOf(position: number): number {
    return 4 * Math.ceil((this.ends[position - 1] ?? 0) / 4);
  }

  private writeToMemory(bytes: Uint8Array, start: number): void {
    if (start + bytes.length > this.memory.length) {
      const larger = new Uint8Array(Math.min(this.memoryBytes, 2 * (start + bytes.length)));
      larger.set(this.memory);
      this.memory = larger;
    }
    this.memory.set(bytes, start);
  }

  private writeToFile(bytes: Uint8Array, start: number): void {
    try {
      this.file ??= this.openFile();
      for (let done = 0; done < bytes.length;) {
        done += writeSync(this.file, bytes, done, bytes.length - done, start + done);
      }
    } catch (error) {
      throw new AdvisorError(`the rows could not be kept in a temporary file: ${messageOf(error)}`, {
        help: 'set TMPDIR to a folder with room for the vectors',
      });
    }
  }

  private openFile(): number {
    const path = temporaryPathIn(tmpdir());
    const file = openSync(path, 'wx+', 0o600);
    finalizer.register(this, file, this);
    unlinkSync(path);
    return file;
  }
}
