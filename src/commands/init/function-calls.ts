// Writes the calls of search functions that no SQL of the application makes, as when a Supabase client calls them.
import { uniqueBy } from '../../core/index.js';
import { MADE_UP_CALL_COMMENT, type FoundSearch, type RpcCall } from '../../project/index.js';
import { parseExpression, printName, readConstant, uncastNode, type Routine } from '../../sql/index.js';
import type { LikelySearch } from './find-statements.js';

const SERVICE_ROLE = {
  value: 'service_role',
  guess: 'the client is made with the service role key, which bypasses row-level security',
};

/** One call for each way in which the client calls a function, or one with every argument if no code calls it. */
export function callStarters(
  routine: Routine,
  searches: readonly FoundSearch[],
  folder: string,
): LikelySearch[] {
  const calls = searches.flatMap(({ rpc }) => (rpc?.name === routine.name ? rpc : []));
  if (calls.length === 0) return [callStarter(routine, undefined, folder)];
  const distinct = uniqueBy(
    calls.filter((call) => fitsArguments(call, routine)),
    ({ range, names, constants, usesServiceKey }) =>
      JSON.stringify([range, names, constants, usesServiceKey]),
  );
  return distinct.map((call) => callStarter(routine, call, folder));
}

/** Whether a call can mean this function, of which there may be several with one name. */
function fitsArguments({ names }: RpcCall, { arguments: inputs }: Routine): boolean {
  return names?.every((name) => inputs.some((input) => input.name === name)) ?? true;
}

function callStarter(routine: Routine, rpc: RpcCall | undefined, folder: string): LikelySearch {
  const { schema, name } = routine;
  const isNamed = routine.arguments.every((input) => /^[a-z_]\w*$/i.test(input.name));
  // An argument that the client leaves out is left out here too, so that the function's own default applies.
  const inputs = routine.arguments.filter(
    (input) => !isNamed || input.default === null || (rpc?.names?.includes(input.name) ?? true),
  );
  const values = inputs.map((input, index) =>
    isNamed ? `  ${printName(input.name)} => :${input.name}` : `  $${index + 1}`,
  );
  const lines = ['SELECT *', `FROM ${printName(schema)}.${printName(name)}(`, values.join(',\n'), ')'];
  if (rpc?.range) {
    const { limit, offset } = rpc.range;
    lines.push(`LIMIT ${limit ?? (isNamed ? ':client_limit' : `$${inputs.length + 1}`)}`);
    if (offset !== 0) {
      lines.push(`OFFSET ${offset ?? (isNamed ? ':client_offset' : `$${inputs.length + 2}`)}`);
    }
  }

  const text = lines.join('\n');
  const starter = {
    file: `${folder}/${name.replace(/[^\w-]/g, '_')}.sql`,
    text: `-- ${MADE_UP_CALL_COMMENT}\n${text}\n`,
  };
  const constants = Object.entries(rpc?.constants ?? {}).filter(() => isNamed);
  return {
    name,
    sql: starter.file,
    starter,
    guess: MADE_UP_CALL_COMMENT,
    params: Object.fromEntries(constants.map(([key, value]) => [key, { value: { value } }])),
    role: rpc?.usesServiceKey ? SERVICE_ROLE : undefined,
    position: starter,
    text,
    defaults: inputs.map((input) => parseConstant(input.default)),
    unseen: inputs.map((input) => input.default !== null && !rpc?.names?.includes(input.name)),
    read: () => ({ source: starter }),
  };
}

function parseConstant(sql: string | null): string | null | undefined {
  const node = sql === null ? undefined : uncastNode(parseExpression(sql).node);
  return node && 'A_Const' in node ? readConstant(node.A_Const).value : undefined;
}
