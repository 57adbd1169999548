// Splits one JSON array into the text of its elements, so that a file of any size can be streamed.
import { LIMITS, overLimit } from '../../core/index.js';
import { decodeText, type FileRef } from '../../project/index.js';
import { MAX_ROW_BYTES, readUtf8Chunks, START_BYTES } from './lines.js';
import { errorOnLine, type ReadDepth } from './table.js';

export interface Element {
  /** The line that it starts on. */
  readonly line: number;
  readonly offset: number;
  readonly text: string;
}

const HELP = 'write one array of objects, as in [{"tenant": "a", "embedding": [0.1, 0.2]}]';
const [LF, SPACE, QUOTE, COMMA, BACKSLASH] = [0x0a, 0x20, 0x22, 0x2c, 0x5c];
const [OPEN_ARRAY, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT] = [0x5b, 0x5d, 0x7b, 0x7d];

/** It only follows strings and brackets. Whether an element is valid JSON is for its parser to say. */
export async function* elementsOf(ref: FileRef, depth: ReadDepth): AsyncGenerator<Element> {
  const scanner = new Scanner(ref);
  for await (const chunk of readUtf8Chunks(ref)) {
    for (const element of scanner.elementsIn(chunk)) {
      yield element;
      if (depth === 'start' && element.offset > START_BYTES) return;
    }
  }
  scanner.checkIsClosed();
}

class Scanner {
  private place: 'before' | 'inside' | 'after' = 'before';
  /** The brackets that are open within the current element. */
  private open = 0;
  private isInString = false;
  private isEscaped = false;
  private line = 1;
  /** The bytes of earlier chunks. */
  private offset = 0;
  private element: { line: number; bytes: number; pieces: Buffer[] } | undefined;

  constructor(private readonly ref: FileRef) {}

  *elementsIn(chunk: Buffer): Generator<Element> {
    let from = 0;
    for (let index = 0; index < chunk.length; index++) {
      const byte = chunk[index] ?? 0;
      if (byte === LF) this.line++;
      if (this.isInString) {
        this.isInString = this.isEscaped || byte !== QUOTE;
        this.isEscaped = !this.isEscaped && byte === BACKSLASH;
      } else if (this.place !== 'inside') {
        if (this.place === 'after' && byte > SPACE) throw this.invalid('text follows the end of the array');
        if (byte === OPEN_ARRAY) this.place = 'inside';
      } else if (this.open === 0 && (byte === COMMA || byte === CLOSE_ARRAY)) {
        if (byte === CLOSE_ARRAY) this.place = 'after';
        const element = this.keep(chunk.subarray(from, index));
        this.element = undefined;
        if (element) {
          yield {
            line: element.line,
            offset: this.offset + index,
            text: decodeText(Buffer.concat(element.pieces)),
          };
        }
      } else if (byte > SPACE) {
        if (!this.element) [this.element, from] = [{ line: this.line, bytes: 0, pieces: [] }, index];
        if (byte === QUOTE) this.isInString = true;
        else if (byte === OPEN_ARRAY || byte === OPEN_OBJECT) this.open++;
        else if (byte === CLOSE_ARRAY || byte === CLOSE_OBJECT) this.open--;
      }
    }
    this.keep(chunk.subarray(from));
    this.offset += chunk.length;
  }

  checkIsClosed(): void {
    if (this.place !== 'after') throw this.invalid('the array is never closed, so the file may be cut short');
  }

  private keep(piece: Buffer): Scanner['element'] {
    const { element } = this;
    if (!element) return undefined;
    element.pieces.push(piece);
    element.bytes += piece.length;
    if (element.bytes <= MAX_ROW_BYTES) return element;
    throw errorOnLine(
      this.ref,
      element.line,
      overLimit('this object is longer than', LIMITS.rowSize)[0],
      HELP,
    );
  }

  private invalid(cause: string): Error {
    return errorOnLine(this.ref, this.element?.line ?? this.line, `this is not valid JSON: ${cause}`, HELP);
  }
}
