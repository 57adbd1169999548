// A statement that replaces one of the user's is a DO block, which can stand wherever theirs did.
import { literal } from '../../sql/index.js';

export function plpgsqlBlock(body: string): string {
  return `DO ${literal(`BEGIN ${body} END`)}`;
}

export const EMPTY_BLOCK = plpgsqlBlock('');

/** A refusal is raised by Postgres, so that it counts only in a branch that runs. */
export function raiseException(message: string, help: string): string {
  return `RAISE EXCEPTION USING MESSAGE = ${literal(message)}, HINT = ${literal(help)};`;
}

/** An earlier run may have done the same, or one that is running now. */
export function ignoreDuplicates(statements: string): string {
  return `BEGIN ${statements} EXCEPTION WHEN duplicate_object OR unique_violation THEN NULL; END;`;
}

export const USE_A_PRIVATE_SERVER = "leave out --server, or use --pg-bin: there, every role is the run's own";
