// Follows one client's messages and the replies to them, to tell which statements each request ran, and with what values.
import type { ErrorFields } from '../protocol.js';
import { decodeParameterTypes, type BoundValue, type ClientMessage } from './client-messages.js';
import { decodeError, type WireMessage } from './messages.js';

/** All that a client sends up to the point where it waits for ReadyForQuery. */
export interface CompletedRequest {
  /** The queries that succeeded, in order. A simple Query is one, however many statements it has. */
  readonly executions: readonly Execution[];
  readonly error?: ErrorFields;
  /** After an error, the SQL that the request last named. */
  readonly failedSql?: string;
}

export interface Execution {
  readonly sql: string;
  /** Whether it ran through a named statement, which Postgres may give a generic plan. */
  readonly isPrepared: boolean;
  readonly parameters: readonly SentParameter[];
}

export interface SentParameter {
  readonly value: BoundValue;
  /** The OID of its type, or 0 if neither side has named one. */
  readonly type: number;
  /** Whether the client chose the type, and not Postgres. */
  readonly isDeclared: boolean;
}

interface ParsedStatement {
  readonly sql: string;
  readonly declared: readonly number[];
  inferred?: readonly number[];
}

interface Portal {
  readonly statement: ParsedStatement;
  readonly isPrepared: boolean;
  readonly values: readonly BoundValue[];
}

/** CommandComplete, EmptyQueryResponse and PortalSuspended each end one Execute. */
const ENDS_EXECUTE = ['C', 'I', 's'];

export class RequestTracker {
  private readonly statements = new Map<string, ParsedStatement>();
  private readonly portals = new Map<string, Portal>();
  /** What the messages that are still unanswered refer to, oldest first. */
  private describing: (ParsedStatement | undefined)[] = [];
  private executing: (Portal | undefined)[] = [];
  private executed: Portal[] = [];
  private query: string | undefined;
  private lastSql: string | undefined;
  private error: ErrorFields | undefined;

  get hasFailed(): boolean {
    return this.error !== undefined;
  }

  addMessage(message: ClientMessage): void {
    if ('sql' in message) this.lastSql = message.sql;
    if (message.kind === 'query') {
      this.query = message.sql;
    } else if (message.kind === 'parse') {
      this.statements.set(message.name, { sql: message.sql, declared: message.types });
    } else if (message.kind === 'bind') {
      const { name, portal, values } = message;
      const statement = this.statements.get(name);
      this.lastSql = statement?.sql;
      if (statement) this.portals.set(portal, { statement, values, isPrepared: name !== '' });
      else this.portals.delete(portal);
    } else if (message.kind === 'describe' && message.isStatement) {
      this.describing.push(this.statements.get(message.name));
    } else if (message.kind === 'close') {
      (message.isStatement ? this.statements : this.portals).delete(message.name);
    } else if (message.kind === 'execute') {
      this.executing.push(this.portals.get(message.portal));
      // A later Execute of the same portal fetches more rows, and is no new call.
      this.portals.delete(message.portal);
    }
  }

  addReply(reply: WireMessage): void {
    if (reply.type === 'E') {
      this.error ??= decodeError(reply);
    } else if (reply.type === 't') {
      const statement = this.describing.shift();
      if (statement) statement.inferred = decodeParameterTypes(reply);
    } else if (ENDS_EXECUTE.includes(reply.type)) {
      const portal = this.executing.shift();
      if (portal) this.executed.push(portal);
    }
  }

  /** Must be called at each ReadyForQuery. */
  finish(): CompletedRequest {
    const { executed, query, error } = this;
    this.describing = [];
    this.executing = [];
    this.executed = [];
    this.query = undefined;
    this.error = undefined;
    const simple = query === undefined || error ? [] : [{ sql: query, isPrepared: false, parameters: [] }];
    return { executions: [...executed.map(toExecution), ...simple], error, failedSql: error && this.lastSql };
  }
}

function toExecution({ statement: { sql, declared, inferred = [] }, isPrepared, values }: Portal): Execution {
  const parameters = values.map((value, index) => {
    const own = declared[index] ?? 0;
    return { value, type: own || (inferred[index] ?? 0), isDeclared: own !== 0 };
  });
  return { sql, isPrepared, parameters };
}
