// Keeps one client's prepared statements apart from those of the other clients of the embedded engine's backend.
// Two clients may use the same name, and one may deallocate all, so each statement gets a name of its own there, and
// is prepared again if it has been lost.
import { EMPTY_BLOCK } from '../schema/do-block.js';
import { decodeClientMessage } from './client-messages.js';
import { takeString, wireMessage, type WireMessage } from './messages.js';

interface PreparedStatement {
  /** Its name in the backend. */
  readonly name: string;
  readonly parse: WireMessage;
  isLost: boolean;
}

const DEALLOCATE = /^\s*DEALLOCATE\s+(?:PREPARE\s+)?"?(\w+)"?[\s;]*$/i;
const PARSE_COMPLETE = '1';

let statementCount = 0;

export class ClientStatements {
  /** The key is the name that the client gave. */
  private readonly statements = new Map<string, PreparedStatement>();

  markAllLost(): void {
    for (const statement of this.statements.values()) statement.isLost = true;
  }

  /** Any simple Query ends the unnamed statement. */
  markUnnamedLost(): void {
    const unnamed = this.statements.get('');
    if (unnamed) unnamed.isLost = true;
  }

  /** Sends a batch with the backend's names, and returns the replies that are the client's. */
  async exchange(
    messages: readonly WireMessage[],
    send: (messages: readonly WireMessage[]) => Promise<WireMessage[]>,
  ): Promise<WireMessage[]> {
    const lost: PreparedStatement[] = [];
    const renamed = messages.map((message) => this.rename(message, lost));
    const replies = await send([...lost.map(({ parse }) => parse), ...renamed]);
    return replies.filter(({ type }) => type !== PARSE_COMPLETE || lost.shift() === undefined);
  }

  /** If the message needs a statement that has been lost, this adds that to `lost`. */
  private rename(message: WireMessage, lost: PreparedStatement[]): WireMessage {
    const decoded = decodeClientMessage(message);
    if (decoded.kind === 'query') {
      const name = DEALLOCATE.exec(decoded.sql)?.[1];
      return name && this.statements.delete(name) ? wireMessage('Q', EMPTY_BLOCK) : message;
    }
    if (decoded.kind === 'parse') {
      const name = decoded.name && `advisor:${++statementCount}`;
      const parse = withName(message, 0, name);
      this.statements.set(decoded.name, { name, parse, isLost: false });
      return parse;
    }
    const namesStatement = decoded.kind === 'bind' || ('isStatement' in decoded && decoded.isStatement);
    const statement = namesStatement && this.statements.get(decoded.name);
    if (!statement) return message;
    if (decoded.kind === 'close') this.statements.delete(decoded.name);
    else if (statement.isLost) lost.push(Object.assign(statement, { isLost: false }));
    return withName(message, decoded.kind === 'bind' ? message.body.indexOf(0) + 1 : 1, statement.name);
  }
}

/** Replaces the name that starts at an offset of a message's body. */
function withName({ type, body }: WireMessage, start: number, name: string): WireMessage {
  return wireMessage(type, body.subarray(0, start), name, takeString(body.subarray(start))[1]);
}
