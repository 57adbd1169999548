// Prints objects as one SQL script, which both psql and a sandbox can apply to an empty database.
import { AdvisorError, at, uniqueBy } from '../../core/index.js';
import { addTo } from './mentions.js';
import { compareObjects, type SchemaObject } from './object.js';

/** The last line also marks the script as a dump. Bodies are not checked, since they may name what comes later. */
const HEADER = `SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SET check_function_bodies = false;
SET client_min_messages = warning;
SELECT pg_catalog.set_config('search_path', '', false);`;

/**
 * Orders the objects by their dependencies, and then by kind and name. The text does not depend on the order of the
 * list.
 *
 * @throws AdvisorError if an object cannot be written, or if some objects need each other.
 */
export function printSchema(objects: readonly SchemaObject[]): string {
  const unwritable = objects.find((object) => object.unwritable !== undefined);
  if (unwritable) throw cannotWrite(unwritable);
  let text = HEADER;
  let last: SchemaObject | undefined;
  for (const object of inCreationOrder(objects)) {
    const continuesList = last?.kind === object.kind && !`${last.sql}${object.sql}`.includes('\n');
    text += `${continuesList ? '\n' : '\n\n'}${object.sql}`;
    last = object;
  }
  return `${text}\n`;
}

/** `user` is an object that needs this one. */
export function cannotWrite({ unwritable = '', name }: SchemaObject, user?: SchemaObject): AdvisorError {
  return refusal(`the ${unwritable} ${name}${user ? `, which the ${user.key} needs` : ''}`);
}

function refusal(what: string): AdvisorError {
  return new AdvisorError(`advisor cannot write ${what}`, {
    help: 'write the schema to a file with pg_dump --schema-only, and give that as schema.file',
  });
}

/** At each step, this takes the first object, by kind and name, whose needs have all been met. */
function inCreationOrder(objects: readonly SchemaObject[]): SchemaObject[] {
  const sorted = uniqueBy(objects, ({ key }) => key).sort(compareObjects);
  const keys = new Set(sorted.map(({ key }) => key));
  const unmet = sorted.map(({ needs }) => new Set(needs.filter((key) => keys.has(key))));
  const waiting = new Map<string, number[]>();
  unmet.forEach((needs, position) => needs.forEach((key) => addTo(waiting, key, position)));

  const ordered: SchemaObject[] = [];
  const isReady = Uint8Array.from(unmet, ({ size }) => Number(size === 0));
  for (let next = isReady.indexOf(1); next >= 0;) {
    const object = at(sorted, next);
    ordered.push(object);
    isReady[next] = 0;
    for (const position of waiting.get(object.key) ?? []) {
      const needs = at(unmet, position);
      needs.delete(object.key);
      if (needs.size > 0) continue;
      isReady[position] = 1;
      next = Math.min(next, position);
    }
    next = isReady.indexOf(1, next);
  }
  if (ordered.length === sorted.length) return ordered;

  // Following unmet needs from any object that is left leads into a cycle.
  const firstUnmet = new Map(sorted.map(({ key }, position) => [key, [...at(unmet, position)][0]]));
  const seen = new Set<string | undefined>();
  let key = [...firstUnmet.values()].find((each) => each !== undefined);
  for (; !seen.has(key); key = firstUnmet.get(key ?? '')) seen.add(key);
  throw refusal(`the ${key ?? ''}, because it needs an object that needs it in turn`);
}
