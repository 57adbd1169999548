// Tests often give a schema, a table or a tenant's partition a random name. Those names get stand-ins, so that two
// captures write the same files, and so that each test's copy of one table is the same table.
import { escapeRegExp, groupBy, unique, uniqueBy } from '../../core/index.js';
import type { Recording, SchemaObject } from '../../postgres/index.js';

/** Matches a UUID, a hash or a timestamp. Eight digits alone are more likely a date. */
const RANDOM_PART =
  /(?<![\da-f])(?:[\da-f]{8}(?:[-_]?[\da-f]{4}){3}[-_]?[\da-f]{12}|(?=\d*[a-f])(?=[a-f]*\d)[\da-f]{8,}|\d{10,})/g;
const UUID_DIGITS = 32;

export function withStableNames(recording: Recording): Recording {
  const { objects, contents } = recording;
  const standIns = chooseStandIns(objects);
  if (standIns.size === 0) return recording;
  const replace = <Value>(value: Value): Value => {
    const text = JSON.stringify(value).replace(RANDOM_PART, (part) => {
      const digits = standIns.get(digitsOf(part))?.split('');
      return digits ? part.replace(/[\da-f]/g, () => digits.shift() ?? '') : part;
    });
    return JSON.parse(text) as Value;
  };
  const searches = contents.searches.map((search) => ({
    ...search,
    sql: replace(search.sql),
    samples: search.samples.map((call) => ({
      ...call,
      settings: { ...call.settings, ...replace(call.settings) },
    })),
  }));
  return {
    ...recording,
    objects: uniqueBy(replace(objects), ({ key }) => key),
    contents: { ...contents, searches },
  };
}

/** Maps each random part to a number of the same length. Both are written without their separators. */
function chooseStandIns(objects: readonly SchemaObject[]): Map<string, string> {
  const blank = (text: string) => text.replace(RANDOM_PART, '?');
  const relations = objects.filter(({ kind }) => kind === 'table' || kind === 'partition');
  const hasNamesake = ({ name }: SchemaObject) =>
    relations.some((other) => other.name !== name && blank(other.name) === blank(name));
  // A single table with a hash in its name may well have that name in production.
  const parts = unique([
    ...objects.flatMap(({ kind, name }) => (kind === 'schema' ? findParts(name) : [])),
    ...relations.flatMap((each) =>
      findParts(each.name).filter((part) => part.length === UUID_DIGITS || hasNamesake(each)),
    ),
    ...relations.flatMap(({ sql }) =>
      findParts(/\bFOR VALUES\b.*/s.exec(sql)?.[0] ?? '').filter(({ length }) => length === UUID_DIGITS),
    ),
  ]);

  const described = parts.map((part) => {
    const pattern = new RegExp(part.split('').map(escapeRegExp).join('[-_]?'));
    const own = objects.filter(({ sql }) => pattern.test(sql));
    // Partitions and partial indexes for different tenants stay apart, however alike they are.
    const isTenants = own.some(({ sql }) => new RegExp(`'${pattern.source}'`).test(sql));
    return {
      part,
      definition: own
        .map(({ sql }) => blank(sql))
        .sort()
        .join(),
      isTenants,
    };
  });
  const groups = groupBy(
    described.sort((a, b) => (a.definition < b.definition ? -1 : 1)),
    (each) => (each.isTenants ? each : each.definition),
  );
  return new Map(
    groups.flatMap((group, index) =>
      group.map(({ part }) => [part, String(index + 1).padStart(part.length, '0')]),
    ),
  );
}

function findParts(text: string): string[] {
  return (text.match(RANDOM_PART) ?? []).map(digitsOf);
}

function digitsOf(part: string): string {
  return part.replace(/[-_]/g, '');
}
