// Steps through a function's instructions as it would run, to find the one query that gives its rows. A
// variable holds SQL over the caller's parameters in place of a value, and that SQL is pasted wherever it is
// used.
import type { FindTable } from '../search/query-level.js';
import { nameSpan } from '../syntax/extents.js';
import { findNodes, lastNameOf, namesOf, parseScript, tokensOf } from '../syntax/parse.js';
import {
  editSource,
  sliceSource,
  syntheticSource,
  wrapSource,
  type Source,
  type Span,
} from '../syntax/source.js';
import { identifier } from '../terms/print.js';
import { DISTANCE_PATTERN } from '../terms/ranking.js';
import { decideCondition, evaluateConstant, evaluateDynamicSql, type KnownParameters } from './evaluate.js';
import {
  assignedNames,
  unquoteName,
  type Assignment,
  type ConditionalBody,
  type Instruction,
  type LoopInstruction,
  type RowQuery,
  type VariableType,
} from './instructions.js';

export interface TraceResult {
  /** The query that gives the function's rows, written over the caller's parameters. */
  readonly select: Source;
  /** The settings that the function changes. A value is null if only running the function would show it. */
  readonly settings: ReadonlyMap<string, string | null>;
}

interface TraceContext {
  readonly known: KnownParameters;
  /** The names of the function's result columns. */
  readonly outputs: readonly string[];
  readonly refuse: (cause: string) => Error;
}

/** What is needed to tell a function's variables from columns, and to paste their values safely. */
export interface NameRules {
  readonly functionName: string;
  readonly findTable: FindTable;
  /** Whether a column hides a variable of the same name. */
  readonly prefersColumns: boolean;
  /** The names of the volatile functions. */
  readonly volatile: readonly string[];
}

const SELECT = 'SELECT ';

/** A query needs a variable whose value the function's text does not show. The message is its name. */
class UnknownValue extends Error {}

export function traceFunction(
  body: readonly Instruction[],
  variables: Variables,
  context: TraceContext,
): TraceResult {
  const tracer = new Tracer(context);
  try {
    tracer.run(body, variables, true);
  } catch (error) {
    if (error instanceof UnknownValue) {
      throw context.refuse(`the value of ${error.message} depends on how it runs`);
    }
    throw error;
  }
  const [select, another] = tracer.selects;
  if (!select) throw context.refuse('no query was found that gives its rows');
  if (another) throw context.refuse('more than one query gives its rows');
  return { select, settings: tracer.settings };
}

/** In these methods, `isCertain` is false inside a branch or loop that may or may not run. */
class Tracer {
  readonly selects: Source[] = [];
  readonly settings = new Map<string, string | null>();

  constructor(private readonly context: TraceContext) {}

  /** Returns true if the instructions are certain to end the function. */
  run(body: readonly Instruction[], variables: Variables, isCertain: boolean): boolean {
    return body.some((instruction) => this.step(instruction, variables, isCertain));
  }

  private step(instruction: Instruction, variables: Variables, isCertain: boolean): boolean {
    switch (instruction.kind) {
      case 'assign': {
        const { name, type, value, isSelect } = instruction;
        const scalar = value && isSelect ? wrapSource('(', value, ')') : value;
        variables.set(name, variables.trySubstitute(scalar), type);
        return false;
      }
      case 'set': {
        const value = isCertain ? variables.trySubstitute(instruction.value) : undefined;
        this.settings.set(instruction.name, (value && evaluateConstant(value, this.context.known)) ?? null);
        return false;
      }
      case 'query':
        this.addSelect(this.resolveQuery(instruction.query, variables), isCertain);
        return false;
      case 'if':
        return this.runBranches(instruction.branches, variables, isCertain);
      case 'loop':
        this.runLoop(instruction, variables, isCertain);
        return false;
      case 'next':
        throw this.context.refuse('it makes rows of its own, with RETURN NEXT');
      case 'return': {
        const value = variables.trySubstitute(instruction.value);
        if (value && DISTANCE_PATTERN.test(value.text)) {
          this.addSelect(wrapSource(SELECT, value, ''), isCertain);
        }
        return isCertain;
      }
    }
  }

  private runBranches(
    branches: readonly ConditionalBody[],
    variables: Variables,
    isCertain: boolean,
  ): boolean {
    const [first, ...rest] = branches;
    if (!first) return false;
    const condition = variables.trySubstitute(first.condition);
    const holds = first.condition ? condition && decideCondition(condition, this.context.known) : true;
    if (holds === true) return this.run(first.body, variables, isCertain);
    if (holds === false) return this.runBranches(rest, variables, isCertain);

    // Both sides are traced, and a variable that either of them changes becomes a CASE of its two values.
    const ifTrue = variables.copy();
    const ifFalse = variables.copy();
    this.run(first.body, ifTrue, false);
    this.runBranches(rest, ifFalse, false);
    for (const name of variables.names()) {
      const a = ifTrue.get(name);
      const b = ifFalse.get(name);
      if (a === variables.get(name) && b === a) continue;
      const isKnown = condition && a && b && !/\bfound\b/i.test(condition.text);
      const merged =
        isKnown &&
        syntheticSource(condition, 0, `CASE WHEN ${condition.text} THEN ${a.text} ELSE ${b.text} END`);
      variables.set(name, merged || undefined);
    }
    return false;
  }

  /**
   * A loop that only returns each row of a query is that query. Any other makes the variables it changes
   * unknown.
   */
  private runLoop(loop: LoopInstruction, variables: Variables, isCertain: boolean): void {
    const select = this.readRowLoop(loop, variables);
    // They are unknown inside the loop too, since a later pass sees what an earlier one has set.
    const inner = variables.copy();
    for (const name of assignedNames([loop])) {
      inner.set(name, undefined);
      if (variables.get(name)) variables.set(name, undefined);
    }
    if (select) this.addSelect(select, isCertain);
    else this.run(loop.body, inner, false);
  }

  /** If a loop only returns each row of its query, this gives the SELECT that does the same. */
  private readRowLoop({ query, targets, body }: LoopInstruction, variables: Variables): Source | undefined {
    const last = body.at(-1);
    const assignments = body.filter((each) => each.kind === 'assign');
    if (!query || last?.kind !== 'next' || assignments.length < body.length - 1) return undefined;

    const { outputs } = this.context;
    const values = last.value
      ? [last.value.text]
      : outputs.map(
          (name) => assignments.findLast((each) => each.name === name && each.value)?.value?.text ?? 'NULL',
        );
    // A value that cannot be followed does no harm, unless it is returned.
    const returned = [...outputs, ...values.flatMap((text) => tokensOf(text).map(unquoteName))];
    const isUnknown = ({ name, value, isSelect, isPartial }: Assignment) =>
      isSelect ?? (!value && !isPartial && returned.includes(name));
    if (assignments.some(isUnknown)) return undefined;

    const [row = ''] = targets;
    const select = this.resolveQuery(query, variables);
    const returnsTargets = last.value
      ? last.value.text.toLowerCase() === row
      : targets.join() === outputs.join();
    if (returnsTargets && !assignments.some(({ value }) => value)) return select;
    return wrapSource(`SELECT ${values.join(', ')} FROM (`, select, `\n) AS ${identifier(row)}`);
  }

  /**
   * A query that may not run and has no distance, such as one for bad input, is ignored. If it does run, the
   * checks that compare the function's real rows with the true answer will notice.
   */
  private addSelect(select: Source, isCertain: boolean): void {
    if (isCertain) this.selects.push(select);
    else if (DISTANCE_PATTERN.test(select.text)) {
      throw this.context.refuse('which query it runs depends on more than the values in the config');
    }
  }

  private resolveQuery({ sql, using }: RowQuery, variables: Variables): Source {
    if (!using) return variables.substituteInSelect(sql);
    // The SQL of an EXECUTE sees none of the function's variables, only the values after USING.
    const visible = new Variables(variables.rules);
    for (const [index, value] of using.entries()) visible.set(`$${index + 1}`, variables.substitute(value));
    const text = evaluateDynamicSql(variables.substitute(sql), this.context.known, (value) => {
      const name = `advisor_value_${visible.names().length}`;
      visible.set(name, syntheticSource(sql, 0, value));
      return name;
    });
    if (text === undefined) throw this.context.refuse('it puts its SQL together at run time');
    // The function may have put quotes around a value itself, and they would hide its name.
    const unquoted = text.replace(/'(advisor_value_\d+)'/g, '$1');
    return visible.substituteInSelect(syntheticSource(sql, 0, unquoted.replace(/;\s*$/, '')));
  }
}

/** A function's arguments and variables, each as SQL over the caller's parameters or else unknown. */
export class Variables {
  constructor(
    readonly rules: NameRules,
    private readonly values = new Map<string, Source | undefined>(),
    private readonly types = new Map<string, VariableType>(),
  ) {}

  copy(): Variables {
    return new Variables(this.rules, new Map(this.values), this.types);
  }

  names(): string[] {
    return [...this.values.keys()];
  }

  get(name: string): Source | undefined {
    return this.values.get(name);
  }

  set(name: string, value: Source | undefined, type = this.types.get(name)): void {
    if (type) this.types.set(name, type);
    const { sql, collation } = type ?? {};
    const cast = value && (sql ? wrapSource('CAST(', value, ` AS ${sql})`) : wrapSource('(', value, ')'));
    const enclosed = cast && collation ? wrapSource('(', cast, ` COLLATE ${collation})`) : cast;
    this.values.set(name, enclosed && this.evaluatedOnce(enclosed));
  }

  /** Replaces the variables in a SELECT with their values. It throws `UnknownValue` if one has none. */
  substituteInSelect(source: Source): Source {
    const { statements, tokens } = parseScript(source);
    const { functionName, findTable, prefersColumns } = this.rules;
    const columns = findNodes(statements, 'RangeVar').flatMap(
      ({ schemaname, relname = '' }) => findTable(schemaname, relname)?.columns ?? [],
    );
    const aliases = findNodes(statements, 'ResTarget').map(({ name }) => name);
    const sortKeys = findNodes(statements, 'SortBy').flatMap(({ node }) =>
      node && 'ColumnRef' in node ? node.ColumnRef : [],
    );

    const edits: (Span & { text: Source })[] = [];
    const replace = (name: string, location = 0, parts = 1) => {
      const text = this.values.get(name);
      if (text) edits.push({ ...nameSpan(tokens, location, parts), text });
      else if (this.values.has(name)) throw new UnknownValue(name);
    };
    for (const { number = 0, location } of findNodes(statements, 'ParamRef')) replace(`$${number}`, location);
    for (const reference of findNodes(statements, 'ColumnRef')) {
      const { fields = [], location } = reference;
      const [name = '', qualifier] = namesOf(fields).reverse();
      const isOutput = sortKeys.includes(reference) && aliases.includes(name);
      const isHidden = isOutput || (prefersColumns && columns.some((each) => each.name === name));
      if (fields.length === 1 ? !isHidden : qualifier === functionName) {
        replace(name, location, fields.length);
      }
    }
    return editSource(source, edits);
  }

  /** Does the same for an expression. */
  substitute(expression: Source): Source {
    const result = this.substituteInSelect(wrapSource(SELECT, expression, ''));
    return sliceSource(result, { start: SELECT.length, end: result.text.length });
  }

  /** Like `substitute`, but returns undefined if the expression needs an unknown value. */
  trySubstitute(expression: Source | undefined): Source | undefined {
    try {
      return expression && this.substitute(expression);
    } catch (error) {
      if (error instanceof UnknownValue) return undefined;
      throw error;
    }
  }

  /**
   * A variable is computed once, but a volatile call that is pasted into a query would run for each row.
   * Inside a subquery it runs only once.
   */
  private evaluatedOnce(value: Source): Source {
    const calls = findNodes(parseScript(wrapSource(SELECT, value, '')).statements, 'FuncCall');
    const isVolatile = calls.some(({ funcname }) => this.rules.volatile.includes(lastNameOf(funcname)));
    return isVolatile ? wrapSource('(SELECT ', value, ')') : value;
  }
}
