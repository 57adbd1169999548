// Reduces a function's body to the instructions that decide which query it runs, and under which settings.
import { lastOf, METHOD_PATTERN } from '../../core/index.js';
import type { Routine } from '../catalog.js';
import { spanOf, splitList } from '../syntax/extents.js';
import { tokenize, type Token } from '../syntax/parse.js';
import { sliceSource, type Source, type Span } from '../syntax/source.js';
import { literal } from '../terms/print.js';
import { readPlpgsql } from './plpgsql.js';

export type Instruction =
  | Assignment
  /** Changes a setting of the session. Without `value`, the new value is not known. */
  | { readonly kind: 'set'; readonly name: string; readonly value?: Source }
  /** Returns the rows of a query. */
  | { readonly kind: 'query'; readonly query: RowQuery }
  | { readonly kind: 'if'; readonly branches: readonly ConditionalBody[] }
  | LoopInstruction
  /** RETURN NEXT and RETURN. */
  | { readonly kind: 'next' | 'return'; readonly value?: Source };

/** Sets a variable. Without `value`, the variable gets one in a way that cannot be followed. */
export interface Assignment {
  readonly kind: 'assign';
  readonly name: string;
  /** Only a declaration has this. */
  readonly type?: VariableType;
  readonly value?: Source;
  readonly isSelect?: boolean;
  /** True if only a field or an array element of the variable is set. */
  readonly isPartial?: boolean;
}

export interface VariableType {
  /** The type as it is written in a cast. It is absent for one that cannot be, such as `docs%ROWTYPE`. */
  readonly sql?: string;
  readonly collation?: string;
}

/** One branch of an IF or CASE. An ELSE has no condition. */
export interface ConditionalBody {
  readonly condition?: Source;
  readonly body: readonly Instruction[];
}

/** Any loop. `targets` follow FOR or FOREACH, and `query` is set if it loops over the rows of a SELECT. */
export interface LoopInstruction {
  readonly kind: 'loop';
  readonly targets: readonly string[];
  readonly query?: RowQuery;
  readonly body: readonly Instruction[];
}

/** A SELECT. If `using` is set, this is an EXECUTE, and `sql` is the expression that gives its text. */
export interface RowQuery {
  readonly sql: Source;
  readonly using?: readonly Source[];
}

/** An instruction that can affect a function's rows, in a form that two versions can be compared by. */
export interface ConditionalStep {
  /** The conditions that lead to the instruction, and all of the instruction but its `query`, as text. */
  readonly outline: string;
  readonly query?: Source;
}

/** `outProcedures` names the procedures that have OUT parameters, and so assign to the arguments of a CALL. */
export function readInstructions(
  body: Source,
  routine: Routine,
  outProcedures: readonly string[] = [],
): Instruction[] {
  return routine.language === 'sql' ? readSqlBody(body) : readPlpgsql(body, routine, outProcedures);
}

/** The names of the variables that instructions may set, in any branch. */
export function assignedNames(instructions: readonly Instruction[]): string[] {
  return instructions.flatMap((each) => {
    if (each.kind === 'if') return assignedNames(each.branches.flatMap(({ body }) => body));
    if (each.kind === 'loop') return [...each.targets, ...assignedNames(each.body)];
    return each.kind === 'assign' ? each.name : [];
  });
}

/**
 * Lists the instructions in every branch of a function, because inlining it shows only the branch that one
 * set of arguments takes. The list is empty if none of them is conditional.
 */
export function listConditionalSteps(routine: Routine): ConditionalStep[] {
  const steps: ConditionalStep[] = [];
  let isConditional = false as boolean;
  const visit = (instructions: readonly Instruction[], conditions: readonly string[]) => {
    const add = (parts: readonly string[], query?: Source) => {
      isConditional ||= conditions.length > 0;
      steps.push({ outline: JSON.stringify([conditions, parts]), query });
    };
    for (const each of instructions) {
      if (each.kind === 'if') {
        const tests = each.branches.map(({ condition }) => normalizeText(condition));
        each.branches.forEach(({ body }, index) =>
          visit(body, [...conditions, ...tests.slice(0, index + 1)]),
        );
      } else if (each.kind === 'query' || each.kind === 'loop') {
        const { query } = each;
        if (query?.using) add([query.sql, ...query.using].map(normalizeText));
        else if (query) add([], query.sql);
        if (each.kind === 'loop') visit(each.body, conditions);
      } else if (each.kind !== 'set') {
        add([each.kind === 'assign' ? each.name : each.kind, normalizeText(each.value)]);
      }
    }
  };
  visit(readInstructions({ file: routine.name, text: routine.body }, routine), []);
  return isConditional ? steps : [];
}

/**
 * Reads the setting that one statement changes with SET or `set_config`, or the index settings that EXECUTE
 * mentions.
 */
export function readSettingChanges(body: Source, tokens: readonly Token[]): Instruction[] {
  if (isWord(tokens[0], 'set')) {
    const sign = tokens.findIndex((token) => isAssignment(token) || isWord(token, 'to'));
    if (sign < 0) return [];
    const name = tokens.slice(isWord(tokens[1], 'local', 'session') ? 2 : 1, sign).map(unquoteName);
    const value = tokens.slice(sign + 1).map(({ text }) => text.replace(/^'|'$/g, ''));
    return [{ kind: 'set', name: name.join(''), value: { file: body.file, text: literal(value.join('')) } }];
  }
  const call = tokens.findIndex((token) => isWord(token, 'set_config'));
  const [[name] = [], value] = call < 0 ? [] : splitList(tokens.slice(call + 2));
  if (name?.text.startsWith("'") && value) {
    return [{ kind: 'set', name: name.text.slice(1, -1).toLowerCase(), value: sliceTokens(body, value) }];
  }
  if (!isWord(tokens[0], 'execute')) return [];
  const indexSetting = new RegExp(String.raw`\b${METHOD_PATTERN}\.\w+`, 'g');
  const names = tokens.flatMap(({ text }) => text.toLowerCase().match(indexSetting) ?? []);
  return names.map((name) => ({ kind: 'set', name }));
}

export function sliceTokens(source: Source, tokens: readonly Span[]): Source {
  return sliceSource(source, tokens.length > 0 ? spanOf(tokens) : { start: 0, end: 0 });
}

/**
 * Compares a token with lower-case words. `Token.keyword` would not do, since most words of PL/pgSQL are not
 * SQL's.
 */
export function isWord(token: Pick<Token, 'text'> | undefined, ...words: string[]): boolean {
  return token !== undefined && words.includes(token.text.toLowerCase());
}

export function isAssignment(token: Token | undefined): boolean {
  return isWord(token, ':=', '=');
}

export function unquoteName(token: Token | undefined): string {
  const { text = '' } = token ?? {};
  return text.startsWith('"') ? text.slice(1, -1).replaceAll('""', '"') : text.toLowerCase();
}

/** A SQL function's last statement gives the result. Earlier ones matter only if they change settings. */
function readSqlBody(body: Source): Instruction[] {
  const { tokens } = tokenize(body);
  const parts: Token[][] = [[]];
  const isAtomic = isWord(tokens[0], 'begin') && isWord(tokens[1], 'atomic');
  for (const token of isAtomic ? tokens.slice(2, -1) : tokens) {
    if (token.text === ';') parts.push([]);
    else lastOf(parts).push(token);
  }
  const statements = parts.filter((part) => part.length > 0);
  const last = statements.pop() ?? [];
  const result: Instruction = isWord(last[0], 'return')
    ? { kind: 'return', value: sliceTokens(body, last.slice(1)) }
    : { kind: 'query', query: { sql: sliceTokens(body, last) } };
  return [...statements.flatMap((statement) => readSettingChanges(body, statement)), result];
}

/** Removes differences in comments, spacing and the case of keywords. */
function normalizeText(source: Source | undefined): string {
  const tokens = source ? tokenize(source).tokens : [];
  return tokens.map(({ keyword, text }) => keyword ?? text).join(' ');
}
