import { count, type AdvisorError } from '../../core/index.js';
import { identifier, type Column } from '../../sql/index.js';
import type { Point } from '../points.js';
import { vectorSpaceFor } from '../space.js';
import type { SampleSource } from './connection.js';
import type { LiveServer } from './server.js';

export interface VectorReader {
  readonly sql: string;
  read(text: string | null): Point | null;
}

/** `width` is the one that the schema asks for, if it does. Otherwise the first vector sets it. */
export function vectorReader(
  live: SampleSource,
  { vectorSchema }: LiveServer,
  column: Column,
  liveType: string | undefined,
  width: number | undefined,
): VectorReader {
  const [space, name] = [vectorSpaceFor(column.type), identifier(column.name)];
  // pgvector's own types hold no NaN. An array may, and is read as text so that each number is checked.
  const isBinary =
    vectorSchema !== null && liveType === column.type && ['vector', 'halfvec'].includes(liveType);
  const malformed = (message: string): AdvisorError =>
    live.refuse(`in ${column.name}, ${message}`, 'correct that row in the live database');
  return {
    sql: isBinary ? space.outputSql(name, vectorSchema) : name,
    read(text) {
      if (text === null) return null;
      const vector = isBinary ? space.fromOutput(text) : space.parse(text, malformed);
      width ??= vector.length;
      if (vector.length === width) return vector;
      throw live.refuse(
        `a vector in ${column.name} has ${count(vector.length, 'dimension')}, and ${width} were expected`,
        'sample a database whose vectors all have the width that the schema gives them',
      );
    },
  };
}
