// Passes another program's messages to a shared server one at a time, so that the guard can run its
// own statements between them. The program sees only the answers to its own.
import type { Duplex, Writable } from 'node:stream';
import { at } from '../../core/index.js';
import {
  encodeMessage,
  int32,
  MessageReader,
  takeString,
  wireMessage,
  type WireMessage,
} from '../bridge/messages.js';
import { PostgresError, type Wire } from '../protocol.js';
import { CommitGuard } from './guard.js';
import type { GuardedDatabase } from './shared-catalogs.js';
import { splitIntoSteps, type StepKind } from './steps.js';

/** The replies that complete a Parse, Bind, Close, Describe and Execute. */
const LAST_REPLIES: Record<string, string> = { P: '1', B: '2', C: '3', D: 'Tn', E: 'CIs' };
const [READY, ERROR, COPY_IN, ROW] = ['Z', 'E', 'G', 'D'];
/** A setting's new value and a notification are the program's, whichever statement they follow. */
const UNPROMPTED = ['S', 'A'];
const [SYNC, FLUSH] = [wireMessage('S'), wireMessage('H')];
/** The guard's statement and portal have a name, so that they leave the program's unnamed ones alone. */
const OWN_NAME = 'advisor_guard';

export class GuardedWire implements Wire {
  private readonly guard: CommitGuard;
  private readonly replies: MessageReader;
  private readonly statements = new Map<string, StepKind>();
  private readonly portals = new Map<string, StepKind>();
  private status = 'I';
  /** After an error, Postgres ignores all messages up to the next Sync. */
  private isSkipping = false;
  /** Takes the next message while the program sends the rows of a COPY. */
  private copying: ((next: WireMessage) => void) | undefined;
  /** Lets the bridge read the next message, and reports the end of the session to it. */
  private caller: { resolve(): void; reject(error: unknown): void } | undefined;

  constructor(
    private readonly server: Duplex,
    private readonly program: Writable,
    database: GuardedDatabase,
  ) {
    this.replies = new MessageReader(server);
    const run = (...statements: string[]) => this.runOwn(statements);
    this.guard = new CommitGuard({ run, status: () => this.status }, database);
  }

  send(next: WireMessage): Promise<void> {
    return new Promise((resolve, reject) => {
      this.caller = { resolve, reject };
      if (this.copying) this.copying(next);
      else {
        this.handle(next).then(
          () => this.caller?.resolve(),
          (error: unknown) => this.caller?.reject(error),
        );
      }
    });
  }

  close(): Promise<void> {
    this.server.end(encodeMessage(wireMessage('X')), () => this.server.destroy());
    return Promise.resolve();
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

  /** A Query, or a FunctionCall. */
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
    this.server.write(Buffer.concat(messages.map(encodeMessage)));
    for (;;) {
      const reply = await this.nextReply();
      if (reply.type !== READY) this.program.write(encodeMessage(reply));
      if (reply.type === ERROR) this.isSkipping = true;
      if (reply.type === COPY_IN) await this.forwardRows();
      if (until.includes(reply.type)) return;
    }
  }

  /** Postgres ignores a Sync or a Flush among the rows. Any other message ends them. */
  private async forwardRows(): Promise<void> {
    for (;;) {
      const next = await new Promise<WireMessage>((take) => {
        this.copying = take;
        this.caller?.resolve();
      });
      if (next.type === SYNC.type || next.type === FLUSH.type) continue;
      if (next.type !== 'd') {
        this.copying = undefined;
        this.server.write(
          Buffer.concat(
            [next.type === 'c' ? next : wireMessage('f', 'ended by the client'), FLUSH].map(encodeMessage),
          ),
        );
        return;
      }
      await new Promise((sent) => this.server.write(encodeMessage(next), sent));
    }
  }

  private async runOwn(statements: readonly string[]): Promise<string | undefined> {
    const noCounts = (count: number) => Buffer.alloc(2 * count);
    const messages = statements.flatMap((sql) => [
      wireMessage('C', `S${OWN_NAME}`),
      wireMessage('C', `P${OWN_NAME}`),
      wireMessage('P', OWN_NAME, sql, noCounts(1)),
      wireMessage('B', OWN_NAME, OWN_NAME, noCounts(3)),
      wireMessage('E', OWN_NAME, int32(0)),
      wireMessage('C', `P${OWN_NAME}`),
    ]);
    this.server.write(Buffer.concat([...messages, SYNC].map(encodeMessage)));

    let value, error;
    for (let reply = await this.nextReply(); reply.type !== READY; reply = await this.nextReply()) {
      // A row starts with its number of columns and the length of the first, which is -1 for NULL.
      if (reply.type === ROW) {
        value = reply.body.readInt32BE(2) < 0 ? undefined : reply.body.toString('utf8', 6);
      }
      if (reply.type === ERROR) error = readError(reply);
      if (UNPROMPTED.includes(reply.type)) this.program.write(encodeMessage(reply));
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

  /** The program gets a refusal of the guard's as it would get an error of Postgres's. */
  private async reportingErrors(work: () => Promise<void>): Promise<void> {
    try {
      await work();
    } catch (error) {
      if (!(error instanceof PostgresError)) throw error;
      const { code, message: text, detail, hint } = error.fields;
      const fields = Object.entries({ S: 'ERROR', V: 'ERROR', C: code, M: text, D: detail, H: hint });
      this.program.write(
        encodeMessage(
          wireMessage(ERROR, ...fields.flatMap(([key, value]) => (value ? key + value : [])), ''),
        ),
      );
      this.isSkipping = true;
    }
  }
}

function readError({ body }: WireMessage): PostgresError {
  const fields = body.toString().split('\0');
  const field = (key: string) => fields.find((each) => each.startsWith(key))?.slice(1);
  return new PostgresError({
    code: field('C'),
    message: field('M') ?? '',
    detail: field('D'),
    hint: field('H'),
  });
}
