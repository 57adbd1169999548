import pLimit from 'p-limit';

/** Lets sessions work side by side, except while one of them is being timed. */
export class TimingGate {
  private holder: { readonly session: object; readonly released: Promise<unknown> } | undefined;
  private readonly running = new Set<Promise<unknown>>();
  private readonly inTurn = pLimit(1);

  isHeldBy(session: object): boolean {
    return this.holder?.session === session;
  }

  /** Runs one step of a session. It is held back afterwards too, so that its result is not worked on meanwhile. */
  async pass<T>(session: object, step: () => Promise<T>): Promise<T> {
    while (this.holder && !this.isHeldBy(session)) await this.holder.released;
    const running = step();
    this.running.add(running);
    try {
      return await running;
    } finally {
      this.running.delete(running);
      if (!this.isHeldBy(session)) await this.holder?.released;
    }
  }

  /** Runs `work` once the other sessions have ended their steps, and lets them start no more until it ends. */
  alone<T>(session: object, work: () => Promise<T>): Promise<T> {
    if (this.isHeldBy(session)) return work();
    return this.inTurn(async () => {
      const result = Promise.allSettled(this.running).then(work);
      const released = Promise.allSettled([result]).then(() => (this.holder = undefined));
      this.holder = { session, released };
      await released;
      return result;
    });
  }
}
