// Relays one client's messages to the sandbox, a request at a time. Between two requests advisor can run statements of
// its own in the client's session, where they see what the client has not committed.
import { PassThrough } from 'node:stream';
import { ignorePostgresError } from '../errors.js';
import { PostgresError } from '../protocol.js';
import type { Database } from '../sandbox/database.js';
import type { ClientMessage } from './client-messages.js';
import {
  decodeError,
  firstColumn,
  MessageReader,
  statementMessages,
  wireMessage,
  type OwnStatement,
  type Wire,
  type WireMessage,
} from './messages.js';
import { RequestTracker, type CompletedRequest } from './requests.js';

/** advisor's statement and portal have a name, so that they leave the client's unnamed ones alone. */
const OWN_NAME = 'advisor_relay';
const READY = 'Z';
const COPY_IN = 'G';
/** A NotificationResponse is for the client, even if it arrives during a statement of advisor's. */
const NOTIFICATION = 'A';

export class Relay {
  private readonly tracker = new RequestTracker();
  /** The status in the last ReadyForQuery: I is idle, T is in a transaction, and E is in a failed one. */
  private status = 'I';
  /** While advisor's own statements run, their replies are collected here. */
  private ownReplies: WireMessage[] | undefined;
  private waiting: { resolve(type: string): void; reject(error: unknown): void } | undefined;
  private failure: Error | undefined;
  private isCopying = false;
  /** Whether messages of the extended protocol have been sent since the last ReadyForQuery. */
  private isInBatch = false;
  /** Whether the client's messages are dropped until its next Sync, as Postgres does after an error. */
  private isSkipping = false;
  private hidesReady = false;

  private constructor(
    private readonly wire: Wire,
    private readonly reply: (message: WireMessage) => void,
  ) {}

  /** Opens a session in which `setup` has run. `reply` gets Postgres's messages for the client. */
  static async open(
    database: Database,
    setup: string,
    reply: (message: WireMessage) => void,
  ): Promise<Relay> {
    const replies = new PassThrough();
    const relay = new Relay(await database.openWire(setup, replies), reply);
    void relay.readReplies(new MessageReader(replies));
    return relay;
  }

  /** Passes a message on. If it ends a request, this waits for the answer, and returns what the request did. */
  async forward(message: WireMessage, decoded: ClientMessage): Promise<CompletedRequest | undefined> {
    const { kind } = decoded;
    const isWhole = kind === 'query' || kind === 'call';
    // After an error, Postgres ignores a Query too, and would never answer it. Only a Sync shows whether there was one.
    if (isWhole && this.isInBatch && !this.isCopying) await this.endBatch();
    const isStray = (kind === 'copy-data' || kind === 'copy-end') && !this.isCopying;
    if (isStray || (this.isSkipping && kind !== 'sync')) return undefined;
    this.isSkipping = false;

    // In the middle of a COPY, Postgres ignores a Sync, and only a simple Query is answered when the rows end.
    const endsRequest = this.isCopying ? kind === 'copy-end' && !this.isInBatch : isWhole || kind === 'sync';
    if (!this.isCopying && !endsRequest) this.isInBatch = true;
    if (kind === 'copy-end') this.isCopying = false;
    this.tracker.addMessage(decoded);
    if (endsRequest) return (await this.exchange([message])) === READY ? this.tracker.finish() : undefined;
    await this.wire.send(message);
    return undefined;
  }

  /**
   * Runs statements between two requests, and returns the first column of the last row.
   *
   * @throws PostgresError if one of them fails.
   */
  async run(...statements: readonly OwnStatement[]): Promise<string | undefined> {
    const replies: WireMessage[] = [];
    this.ownReplies = replies;
    await this.exchange([
      ...statements.flatMap((each) => statementMessages(OWN_NAME, each)),
      wireMessage('S'),
    ]);
    this.ownReplies = undefined;
    const error = replies.find(({ type }) => type === 'E');
    if (error) throw new PostgresError(decodeError(error));
    const row = replies.findLast(({ type }) => type === 'D');
    return row && firstColumn(row);
  }

  /** Like `run`, but neither a failure nor a SET LOCAL outlasts the statements. A failure gives undefined. */
  async tryRead(...statements: readonly OwnStatement[]): Promise<string | undefined> {
    if (this.status === 'E') return undefined;
    if (this.status === 'I') return this.run(...statements).catch(ignorePostgresError);
    const undo = [`ROLLBACK TO ${OWN_NAME}`, `RELEASE ${OWN_NAME}`];
    return this.run(`SAVEPOINT ${OWN_NAME}`, ...statements, ...undo).catch((error: unknown) => {
      ignorePostgresError(error);
      return this.run(...undo);
    });
  }

  close(): Promise<void> {
    return this.wire.close();
  }

  /** Sends a Sync that the client has not sent, and keeps the ReadyForQuery from it. */
  private async endBatch(): Promise<void> {
    this.hidesReady = true;
    await this.exchange([wireMessage('S')]);
    this.hidesReady = false;
    this.isSkipping = this.tracker.hasFailed;
  }

  /** Sends messages, and waits until Postgres is ready for a query or for the rows of a COPY. Returns which. */
  private async exchange(messages: readonly WireMessage[]): Promise<string> {
    if (this.failure) throw this.failure;
    const answered = new Promise<string>((resolve, reject) => (this.waiting = { resolve, reject }));
    const send = async () => {
      for (const message of messages) await this.wire.send(message);
    };
    const [type] = await Promise.all([answered, send()]);
    return type;
  }

  private async readReplies(reader: MessageReader): Promise<void> {
    for (let message; (message = await reader.next());) {
      const { type, body } = message;
      if (this.ownReplies && type !== NOTIFICATION) this.ownReplies.push(message);
      else if (type !== READY || !this.hidesReady) {
        this.tracker.addReply(message);
        this.reply(message);
      }
      if (type === READY) {
        this.status = body.toString();
        this.isInBatch = false;
        // A COPY that fails ends its request while the client is still sending rows.
        if (this.isCopying) this.tracker.finish();
      }
      if (type === READY || type === COPY_IN) {
        this.isCopying = type === COPY_IN;
        this.waiting?.resolve(type);
      }
    }
    this.fail(new Error('the server closed the connection'));
  }

  private fail(error: unknown): void {
    this.failure ??= error as Error;
    this.waiting?.reject(error);
  }
}
