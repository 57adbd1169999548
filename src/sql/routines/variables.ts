import type { FindTable } from '../level.js';
import { lastNameOf } from '../nodes.js';
import { findNodes, namesOf, nameSpan, parseScript } from '../parse.js';
import { editSource, sliceSource, wrapSource, type Source } from '../source.js';

/** What names mean inside one function. */
export interface NameRules {
  readonly functionName: string;
  readonly findTable: FindTable;
  /** Whether a column hides a variable of the same name. */
  readonly columnsWin: boolean;
  readonly volatile: readonly string[];
}

/** A query needs a variable whose value cannot be told from the function's text. */
export class UnknownValue extends Error {}

/** A function's arguments and variables, each as SQL over the caller's parameters. */
export class Variables {
  constructor(
    private readonly naming: NameRules,
    private readonly values = new Map<string, Source | undefined>(),
    private readonly types = new Map<string, string>(),
  ) {}

  copy(): Variables {
    return new Variables(this.naming, new Map(this.values), this.types);
  }

  /** None of these variables, as in the text that EXECUTE runs. */
  apart(): Variables {
    return new Variables(this.naming);
  }

  names(): string[] {
    return [...this.values.keys()];
  }

  get(name: string): Source | undefined {
    return this.values.get(name);
  }

  /** Undefined stands for a value that is not known. */
  set(name: string, value: Source | undefined, type = this.types.get(name)): void {
    if (type) this.types.set(name, type);
    this.values.set(
      name,
      value && this.once(type ? wrapSource('CAST(', value, ` AS ${type})`) : wrapSource('(', value, ')')),
    );
  }

  /** @throws UnknownValue */
  inSelect(source: Source): Source {
    const { statements, tokens } = parseScript(source);
    const { functionName, findTable, columnsWin } = this.naming;
    const columns = findNodes(statements, 'RangeVar').flatMap(
      ({ schemaname, relname = '' }) => findTable(schemaname, relname)?.columns ?? [],
    );
    const aliases = findNodes(statements, 'ResTarget').map(({ name }) => name);
    const sortKeys = findNodes(statements, 'SortBy').flatMap(({ node }) =>
      node && 'ColumnRef' in node ? node.ColumnRef : [],
    );

    const mentions = [
      ...findNodes(statements, 'ParamRef').map(({ number = 0, location }) => ({
        name: `$${number}`,
        location,
        parts: 1,
      })),
      ...findNodes(statements, 'ColumnRef').flatMap((reference) => {
        const { fields = [], location } = reference;
        const [name = '', qualifier] = namesOf(fields).reverse();
        const isOutput = sortKeys.includes(reference) && aliases.includes(name);
        const isHidden = isOutput || (columnsWin && columns.some((each) => each.name === name));
        return (fields.length === 1 ? isHidden : qualifier !== functionName)
          ? []
          : { name, location, parts: fields.length };
      }),
    ].filter(({ name }) => this.values.has(name));

    const edits = mentions.map(({ name, location = 0, parts }) => {
      const text = this.values.get(name);
      if (!text) throw new UnknownValue(name);
      return { ...nameSpan(tokens, location, parts), text };
    });
    return editSource(source, edits);
  }

  /** @throws UnknownValue */
  inExpression(expression: Source): Source {
    const result = this.inSelect(wrapSource(SELECT, expression, ''));
    return sliceSource(result, { start: SELECT.length, end: result.text.length });
  }

  /** A variable is computed once. Pasted in as it is, a volatile call would be made again for each row. */
  private once(value: Source): Source {
    const calls = findNodes(parseScript(wrapSource(SELECT, value, '')).statements, 'FuncCall');
    const isVolatile = calls.some(({ funcname }) => this.naming.volatile.includes(lastNameOf(funcname)));
    return isVolatile ? wrapSource('(SELECT ', value, ')') : value;
  }
}

const SELECT = 'SELECT ';
