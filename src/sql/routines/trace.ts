// Goes through a function's body as it would run, to find the one query that gives its rows.
import { identifier } from '../quote.js';
import { DISTANCE_PATTERN } from '../ranking.js';
import { syntheticSource, wrapSource, type Source } from '../source.js';
import { constantIn, decideCondition, dynamicSql, type KnownParameters } from './constants.js';
import type { Instruction, RowQuery } from './instruction.js';
import { UnknownValue, type Variables } from './variables.js';

export interface TraceResult {
  /** Over the caller's parameters. */
  readonly select: Source;
  /** What the function sets on the way. Null for a value that cannot be told. */
  readonly settings: ReadonlyMap<string, string | null>;
}

interface Context {
  readonly known: KnownParameters;
  /** The names of the function's result columns. */
  readonly outputs: readonly string[];
  readonly refuse: (cause: string) => Error;
}

export function trace(body: readonly Instruction[], variables: Variables, context: Context): TraceResult {
  const tracer = new Tracer(context);
  try {
    tracer.run(body, variables, true);
  } catch (error) {
    throw error instanceof UnknownValue
      ? context.refuse(`the value of ${error.message} depends on how it runs`)
      : error;
  }
  const [select, another] = tracer.selects;
  if (!select) throw context.refuse('no query was found that gives its rows');
  if (another) throw context.refuse('more than one query gives its rows');
  return { select, settings: tracer.settings };
}

class Tracer {
  readonly selects: Source[] = [];
  readonly settings = new Map<string, string | null>();

  constructor(private readonly context: Context) {}

  /** `isCertain` is false in a branch that may or may not be taken. Returns whether the function has ended. */
  run(body: readonly Instruction[], variables: Variables, isCertain: boolean): boolean {
    return body.some((instruction) => this.step(instruction, variables, isCertain));
  }

  private step(instruction: Instruction, variables: Variables, isCertain: boolean): boolean {
    const attempt = (source: Source | undefined) => source && orUnknown(() => variables.inExpression(source));
    switch (instruction.kind) {
      case 'assign': {
        const { name, type, value, isSelect } = instruction;
        const scalar = value && isSelect ? wrapSource('(', value, ')') : value;
        variables.set(name, attempt(scalar), type);
        return false;
      }
      case 'set': {
        const value = isCertain ? attempt(instruction.value) : undefined;
        this.settings.set(instruction.name, (value && constantIn(value, this.context.known)) ?? null);
        return false;
      }
      case 'query':
        this.found(this.selectOf(instruction.query, variables), isCertain);
        return false;
      case 'if':
        return this.branch(instruction.branches, variables, isCertain);
      case 'loop':
        this.loop(instruction, variables, isCertain);
        return false;
      case 'next':
        return false;
      case 'return': {
        const value = attempt(instruction.value);
        if (value && DISTANCE_PATTERN.test(value.text))
          this.found(wrapSource('SELECT ', value, ''), isCertain);
        return isCertain;
      }
    }
  }

  private branch(
    branches: Extract<Instruction, { kind: 'if' }>['branches'],
    variables: Variables,
    isCertain: boolean,
  ): boolean {
    const [first, ...rest] = branches;
    if (!first) return false;
    const { condition: written, body } = first;
    const condition = written && orUnknown(() => variables.inExpression(written));
    const holds = written ? condition && decideCondition(condition, this.context.known) : true;
    if (holds !== undefined) {
      return holds ? this.run(body, variables, isCertain) : this.branch(rest, variables, isCertain);
    }

    const [taken, passed] = [variables.copy(), variables.copy()];
    this.run(body, taken, false);
    this.branch(rest, passed, false);
    for (const name of variables.names()) {
      const [a, b] = [taken.get(name), passed.get(name)];
      if (a === variables.get(name) && b === a) continue;
      const isKnown = condition && a && b && !/\bfound\b/i.test(condition.text);
      variables.set(
        name,
        isKnown
          ? syntheticSource(condition, 0, `CASE WHEN ${condition.text} THEN ${a.text} ELSE ${b.text} END`)
          : undefined,
      );
    }
    return false;
  }

  /** A loop that only hands on each row of a query is that query. Any other leaves its variables unknown. */
  private loop(
    { query, targets, body }: Extract<Instruction, { kind: 'loop' }>,
    variables: Variables,
    isCertain: boolean,
  ): void {
    const [row = '', last] = [targets[0], body.at(-1)];
    const assignments = body.flatMap((each) =>
      each.kind === 'assign' && each.value && !each.isSelect
        ? { name: each.name, text: each.value.text }
        : [],
    );
    if (query && last?.kind === 'next' && assignments.length === body.length - 1) {
      const { outputs } = this.context;
      const select = this.selectOf(query, variables);
      const isWhole =
        assignments.length === 0 &&
        (last.value ? last.value.text.toLowerCase() === row : targets.join() === outputs.join());
      const values = last.value
        ? [last.value.text]
        : outputs.map((name) => assignments.findLast((each) => each.name === name)?.text ?? 'NULL');
      this.found(
        isWhole
          ? select
          : wrapSource(`SELECT ${values.join(', ')} FROM (`, select, `\n) AS ${identifier(row)}`),
        isCertain,
      );
      return;
    }
    const inside = variables.copy();
    for (const name of targets) inside.set(name, undefined);
    this.run(body, inside, false);
    for (const name of variables.names()) {
      if (inside.get(name) !== variables.get(name)) variables.set(name, undefined);
    }
  }

  /** A query without a distance in a doubtful branch, such as one for bad input, is left to the self-checks. */
  private found(select: Source, isCertain: boolean): void {
    if (isCertain) this.selects.push(select);
    else if (DISTANCE_PATTERN.test(select.text)) {
      throw this.context.refuse('which query it runs depends on more than the values in the config');
    }
  }

  private selectOf({ sql, using }: RowQuery, variables: Variables): Source {
    if (!using) return variables.inSelect(sql);
    const visible = variables.apart();
    for (const [index, value] of using.entries()) visible.set(`$${index + 1}`, variables.inExpression(value));
    const text = dynamicSql(variables.inExpression(sql), this.context.known, (value) => {
      const name = `advisor_value_${visible.names().length}`;
      visible.set(name, syntheticSource(sql, 0, value));
      return name;
    });
    if (text === undefined) throw this.context.refuse('it puts its SQL together at run time');
    // A value may have been given its quotes by hand.
    return visible.inSelect(
      syntheticSource(sql, 0, text.replace(/'(advisor_value_\d+)'/g, '$1').replace(/;\s*$/, '')),
    );
  }
}

function orUnknown(substitute: () => Source): Source | undefined {
  try {
    return substitute();
  } catch (error) {
    if (error instanceof UnknownValue) return undefined;
    throw error;
  }
}
