import { text } from '../sql-text.js';

interface Refusal {
  /** Each % in it takes one of the values, which are SQL. */
  readonly message: string;
  readonly values?: readonly string[];
  readonly hint: string;
}

/** PL/pgSQL that stops the migration. */
export function refuseIf(condition: string, { message, values = [], hint }: Refusal): string {
  return `IF ${condition} THEN
  RAISE EXCEPTION ${[text(message), ...values].join(', ')}
    USING HINT = ${text(hint)};
END IF;`;
}
