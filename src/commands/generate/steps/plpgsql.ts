// Pieces of PL/pgSQL for checks.
import { indented, oneLineLiteral } from '../sql-text.js';

interface Refusal {
  /** Each % in it takes one of the values, which are SQL. */
  readonly message: string;
  readonly values?: readonly string[];
  readonly hint: string;
}

/** Stops the migration. */
export function refuseIf(condition: string, { message, values = [], hint }: Refusal): string {
  return `IF ${condition} THEN
  RAISE EXCEPTION ${[oneLineLiteral(message), ...values].join(', ')}
    USING HINT = ${oneLineLiteral(hint)};
END IF;`;
}

/** Runs statements and undoes them, which also frees their locks. */
export function rolledBackBlock(why: string, statements: string): string {
  return `BEGIN -- ${why}
${indented(statements)}
  RAISE SQLSTATE 'UNDO0';
EXCEPTION WHEN SQLSTATE 'UNDO0' THEN NULL;
END;`;
}

export function forEachRow(variable: string, query: string, body: string): string {
  return `FOR ${variable} IN\n${indented(query)}\nLOOP\n${indented(body)}\nEND LOOP;`;
}
