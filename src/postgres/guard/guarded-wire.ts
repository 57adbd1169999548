// Applies the commit guard to a program that is connected to the bridge. Its messages go to the server one at a
// time, so that the guard can run statements between them. The program never sees the replies to those statements.
import type { Duplex, Writable } from 'node:stream';
import { at } from '../../core/index.js';
import {
  closeServerSocket,
  decodeError,
  encodeError,
  encodeMessage,
  encodeMessages,
  firstColumn,
  MessageReader,
  statementMessages,
  takeString,
  wireMessage,
  type Wire,
  type WireMessage,
} from '../bridge/messages.js';
import { PostgresError } from '../protocol.js';
import { CommitGuard, splitIntoSteps, type StepKind } from './guard.js';
import type { GuardedDatabase } from './shared-catalogs.js';

/** The replies that complete a Parse, Bind, Close, Describe and Execute. */
const LAST_REPLIES: Record<string, string> = { P: '1', B: '2', C: '3', D: 'Tn', E: 'CIs' };
const READY = 'Z';
const ERROR = 'E';
const COPY_IN = 'G';
const ROW = 'D';
/** ParameterStatus and NotificationResponse are passed on to the program, even after a statement of the guard's. */
const ASYNCHRONOUS = ['S', 'A'];
const SYNC = wireMessage('S');
const FLUSH = wireMessage('H');
/** The guard's statement and portal have a name, so that they leave the program's unnamed ones alone. */
const GUARD_NAME = 'advisor_guard';

export class GuardedWire implements Wire {
  private readonly guard: CommitGuard;
  private readonly replies: MessageReader;
  /** The kind of each of the program's prepared statements and portals, by name. */
  private readonly statements = new Map<string, StepKind>();
  private readonly portals = new Map<string, StepKind>();
  private status = 'I';
  /** After an error, Postgres ignores all messages up to the next Sync. */
  private isSkipping = false;
  /** Set during a COPY FROM STDIN, when `forwardRows` is waiting for the program's next message. */
  private onCopyMessage: ((next: WireMessage) => void) | undefined;
  /** Settles the latest `send`. The bridge reads the program's next message only after that. */
  private pendingSend: { resolve(): void; reject(error: unknown): void } | undefined;

  constructor(
    private readonly server: Duplex,
    private readonly program: Writable,
    database: GuardedDatabase,
  ) {
    this.replies = new MessageReader(server);
    const run = (...statements: string[]) => this.runGuardSql(statements);
    this.guard = new CommitGuard(run, () => this.status, database);
  }

  send(next: WireMessage): Promise<void> {
    return new Promise((resolve, reject) => {
      this.pendingSend = { resolve, reject };
      if (this.onCopyMessage) this.onCopyMessage(next);
      else {
        this.handle(next).then(
          () => this.pendingSend?.resolve(),
          (error: unknown) => this.pendingSend?.reject(error),
        );
      }
    });
  }

  close(): Promise<void> {
    return closeServerSocket(this.server);
  }

  private async handle(next: WireMessage): Promise<void> {
    const { type } = next;
    if (type === SYNC.type) {
      await this.synchronize();
      await this.endRequest();
    } else if (this.isSkipping) {
      return;
    } else if (type === 'Q' || type === 'F') {
      await this.reportingErrors(() => this.forwardSimple(next));
      await this.endRequest();
    } else if (type in LAST_REPLIES) {
      await this.reportingErrors(() => this.forwardExtended(next));
    }
  }

  /** Forwards a Query, step by step, or a FunctionCall. */
  private async forwardSimple(next: WireMessage): Promise<void> {
    const steps = next.type === 'Q' ? splitIntoSteps(takeString(next.body)[0]) : [];
    if (steps.length <= 1) {
      await this.guard.beforeStep(steps[0]?.kind ?? 'ordinary');
      return this.forward([next], READY);
    }
    for (const { kind, text } of steps) {
      if (this.isSkipping) return;
      await this.guard.beforeStep(kind);
      await this.forward([wireMessage('Q', text)], READY);
    }
  }

  /** Forwards a message of the extended protocol, and remembers what kind of statement each name stands for. */
  private async forwardExtended(next: WireMessage): Promise<void> {
    const [name, rest] = takeString(next.body);
    const kind = next.type === 'E' ? (this.portals.get(name) ?? 'ordinary') : undefined;
    const parsed = next.type === 'P' ? at(splitIntoSteps(takeString(rest)[0]), 0).kind : undefined;
    if (kind) await this.guard.beforeStep(kind);
    await this.forward([next, FLUSH], `${LAST_REPLIES[next.type] ?? ''}${ERROR}`);

    // Only a Sync tells whether a transaction has begun, ended or failed.
    if (this.isSkipping || (kind && kind !== 'ordinary')) await this.synchronize();
    else if (parsed) this.statements.set(name, parsed);
    else if (next.type === 'B') {
      this.portals.set(name, this.statements.get(takeString(rest)[0]) ?? 'ordinary');
    }
  }

  private async endRequest(): Promise<void> {
    await this.reportingErrors(() => this.guard.afterRequest());
    this.isSkipping = false;
    this.program.write(encodeMessage(wireMessage(READY, Buffer.from(this.status))));
  }

  private synchronize(): Promise<void> {
    return this.forward([SYNC], READY);
  }

  /** Sends messages, and passes on the replies up to one of the types in `until`. */
  private async forward(messages: readonly WireMessage[], until: string): Promise<void> {
    this.server.write(encodeMessages(messages));
    for (;;) {
      const reply = await this.nextReply();
      if (reply.type !== READY) this.program.write(encodeMessage(reply));
      if (reply.type === ERROR) this.isSkipping = true;
      if (reply.type === COPY_IN) await this.forwardRows();
      if (until.includes(reply.type)) return;
    }
  }

  /**
   * Forwards the rows of a COPY. As in Postgres, a Sync or a Flush among them is ignored, and any other message
   * ends them.
   */
  private async forwardRows(): Promise<void> {
    for (;;) {
      const next = await new Promise<WireMessage>((take) => {
        this.onCopyMessage = take;
        this.pendingSend?.resolve();
      });
      if (next.type === SYNC.type || next.type === FLUSH.type) continue;
      if (next.type !== 'd') {
        this.onCopyMessage = undefined;
        const end = next.type === 'c' ? next : wireMessage('f', 'ended by the client');
        this.server.write(encodeMessages([end, FLUSH]));
        return;
      }
      await new Promise((sent) => this.server.write(encodeMessage(next), sent));
    }
  }

  /** Runs the guard's own statements, and returns the value in the last row. */
  private async runGuardSql(statements: readonly string[]): Promise<string | undefined> {
    const messages = statements.flatMap((sql) => statementMessages(GUARD_NAME, sql));
    this.server.write(encodeMessages([...messages, SYNC]));

    let value, error;
    for (let reply = await this.nextReply(); reply.type !== READY; reply = await this.nextReply()) {
      if (reply.type === ROW) value = firstColumn(reply);
      if (reply.type === ERROR) error = new PostgresError(decodeError(reply));
      if (ASYNCHRONOUS.includes(reply.type)) this.program.write(encodeMessage(reply));
    }
    if (error) throw error;
    return value;
  }

  private async nextReply(): Promise<WireMessage> {
    const reply = await this.replies.next();
    if (!reply) throw new Error('the server closed the connection');
    if (reply.type === READY) this.status = reply.body.toString();
    return reply;
  }

  /** Runs `work`, and sends any refusal by the guard to the program as an ordinary ErrorResponse. */
  private async reportingErrors(work: () => Promise<void>): Promise<void> {
    try {
      await work();
    } catch (error) {
      if (!(error instanceof PostgresError)) throw error;
      this.program.write(encodeError('ERROR', error.fields));
      this.isSkipping = true;
    }
  }
}
