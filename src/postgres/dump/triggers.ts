// Decides which triggers and rules are copied. They fire while a corpus's script runs, so the harmless ones are kept.
// One that may hold a secret, or reach another system from the sandbox, is replaced by a comment.
import { listStrings, NameIndex } from './mentions.js';
import type { SchemaObject } from './object.js';
import type { ObjectRow } from './rows.js';

/** These extensions only compute. Any other may have a function that reaches outside the database. */
const HARMLESS_EXTENSION =
  /^(vector|btree_gi(n|st)|citext|cube|earthdistance|fuzzystrmatch|hstore|insert_username|intarray|ltree|moddatetime|pg_trgm|pgcrypto|postgis|unaccent|"uuid-ossp")$/;

/** Dynamic SQL may run anything. The other words reach a file, a program or a host, even if no extension is found. */
const CALLS_OUT =
  /\b(execute(?!\s+(function|procedure)\b)|copy|dblink\w*|http\w*|net\s*\.|aws_\w+|lo_(im|ex)port|pg_(read|ls|terminate|cancel)_\w+)\b/i;

const NAMES_A_SECRET = /secret|passw|credential|bearer|authorization|api_?key|hmac|crypt|:\/\//i;

/** A long run of characters with both letters and digits in it looks like a key. */
const LOOKS_LIKE_A_KEY = /^(?=.*\d)(?=.*[a-z]).{12,}$|^[^_.]{24,}$/i;

/** Returns the objects, with each trigger or rule that is not known to be harmless withheld. */
export function withholdRiskyTriggers(
  objects: readonly SchemaObject[],
  rows: ReadonlyMap<string, ObjectRow>,
): SchemaObject[] {
  const byKey = new Map(objects.map((object) => [object.key, object]));
  const names = new NameIndex(objects);
  const followed = new Map<SchemaObject, SchemaObject[] | undefined>();

  /** Returns what an object's code goes on to run, or undefined if the object is itself a risk. */
  const follow = (object: SchemaObject) => {
    if (isRisky(object, rows.get(object.key))) return undefined;
    if (!runsCode(object)) return [];
    const needed = object.needs.flatMap((key) => byKey.get(key) ?? []);
    return [...needed, ...names.findMentioned(object.body ?? '')];
  };

  return objects.map((object) => {
    const { key, kind, name, partOf } = object;
    if (kind !== 'trigger' && kind !== 'rule') return object;
    const reached = new Set([object]);
    for (const each of reached) {
      if (!followed.has(each)) followed.set(each, follow(each));
      const next = followed.get(each);
      if (!next) {
        // JSON keeps a line break in a name from ending the comment.
        const sql = `-- The ${kind} ${JSON.stringify(name)} is left out, because it may hold a secret or call another system.`;
        return { key, kind, name, sql, needs: [], partOf, isWithheld: true };
      }
      for (const other of next) reached.add(other);
    }
    return object;
  });
}

/** A table's own triggers are judged by themselves. */
function runsCode({ kind }: SchemaObject): boolean {
  return ['trigger', 'rule', 'function', 'aggregate', 'operator', 'view'].includes(kind);
}

function isRisky(object: SchemaObject, row: ObjectRow | undefined): boolean {
  const { kind, name, sql, body = sql, unwritable } = object;
  if (unwritable !== undefined || row?.hasOpaqueArgument) return true;
  if (kind === 'extension') return !HARMLESS_EXTENSION.test(name);
  if (!runsCode(object)) return false;
  if (row?.language !== undefined && !['sql', 'plpgsql'].includes(row.language)) return true;
  // A function's SET clauses are outside its body, and may hold a secret too.
  const strings = [...listStrings(body), ...listStrings(sql.replace(body, ''))];
  const hasKey = strings.some((text) => text.split(/[^\w+/=.-]+/).some((run) => LOOKS_LIKE_A_KEY.test(run)));
  // The arguments and the names in a trigger's own statement are known to be no secret.
  return kind !== 'trigger' && (hasKey || CALLS_OUT.test(body) || NAMES_A_SECRET.test(sql));
}
