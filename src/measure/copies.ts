import type { Candidate } from '../project/candidate.js';
import type { Database, Snapshot } from '../sandbox/database.js';
import type { Applied } from './apply.js';

/**
 * Hands each candidate a database with only its own DDL applied, and copies the build as seldom as
 * that allows. Candidates with the same DDL share one: all else that they change is rolled back.
 */
export class Copies {
  /** The DDL that the database has had. Undefined until a candidate has run. */
  private state: { readonly ddl: string; readonly applied: Applied } | undefined;

  /** `snapshot` is of `database`, and is needed for any candidate after the first. */
  constructor(
    private database: Database,
    private readonly snapshot: Snapshot | undefined,
    private readonly apply: (database: Database, candidate: Candidate) => Promise<Applied>,
  ) {}

  async for(candidate: Candidate): Promise<Applied> {
    const ddl = ddlOf(candidate);
    if (this.database.isOpen && this.state?.ddl === ddl) return this.state.applied;

    const isPristine = this.database.isOpen && !this.state?.applied.runs.length;
    if (!isPristine && this.snapshot) {
      await this.spoil();
      this.database = await this.snapshot.open();
    }
    this.state = { ddl, applied: await this.apply(this.database, candidate) };
    return this.state.applied;
  }

  /** Drops the current copy, and with it whatever a failed candidate left half done. */
  spoil(): Promise<void> {
    return this.database.close();
  }

  async close(): Promise<void> {
    await this.spoil();
    await this.snapshot?.discard();
  }
}

export function ddlOf({ ddl }: Candidate): string {
  return JSON.stringify(ddl.map(({ source, forEach }) => [source.text, forEach]));
}
