/** A vector search in the project's files that no query of the config stands for. */
export interface UncoveredSearch {
  /** `sql` is a statement, `orm` a call or a piece of SQL from which code builds one, and `function` a database function. */
  readonly kind: 'sql' | 'orm' | 'function';
  /** From the config's folder. */
  readonly file: string;
  readonly line: number;
  /** The name of the statement, of the database function, or of the function around the call. */
  readonly name: string | null;
  /** What to give as a query's `sql`. Null where the statement cannot be read from the file. */
  readonly reference: string | null;
}

export interface Finding {
  readonly rule: string;
  readonly severity: 'error' | 'warning' | 'note';
  readonly candidate: string;
  readonly query: string | null;
  readonly message: string;
  readonly help: string;
  readonly fix?: Fix;
  /** The reason that the config gives for waiving it. A waived finding is a note. */
  readonly waived?: string;
  /** Set by `check` where the base has the same finding, which makes it a note. */
  readonly existing?: true;
  readonly file?: string;
  readonly line?: number;
  readonly column?: number;
}

/** One way to make a finding go away. */
export interface Fix {
  /** The whole statement, rewritten. */
  readonly statement?: string;
  /** DDL for a new migration. */
  readonly migration?: string;
  /** What the application should set. */
  readonly settings?: Readonly<Record<string, string>>;
}
