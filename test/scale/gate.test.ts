import fc from 'fast-check';
import { expect, test } from 'vitest';
import { TimingGate } from '../../src/postgres/sandbox/supervisor.js';

const script = fc.array(
  fc.record({ alone: fc.boolean(), steps: fc.integer({ min: 1, max: 3 }), fails: fc.boolean() }),
  { maxLength: 4 },
);

test('in any order of events, nothing runs beside a session that is alone, and every session ends', async () => {
  const holds = async (scheduler, scripts) => {
    const [gate, running] = [new TimingGate(), new Set()];
    let holder;
    const step = (session) =>
      gate.pass(session, async () => {
        expect(holder ?? session).toBe(session);
        running.add(session);
        await scheduler.schedule(Promise.resolve());
        running.delete(session);
      });
    const play = async (session) => {
      for (const { alone, steps, fails } of session) {
        const work = async () => {
          for (let done = 0; done < steps; done++) await step(session);
        };
        const timed = async () => {
          expect([holder, running.size]).toEqual([undefined, 0]);
          holder = session;
          await gate.alone(session, work);
          holder = undefined;
          if (fails) throw new RangeError();
        };
        await (alone ? gate.alone(session, timed) : work()).catch((error) => {
          if (!(error instanceof RangeError)) throw error;
        });
      }
    };
    await scheduler.waitFor(Promise.all(scripts.map((each) => play([...each]))));
  };
  await fc.assert(fc.asyncProperty(fc.scheduler(), fc.array(script, { maxLength: 4 }), holds), {
    seed: 3,
    numRuns: 300,
  });
});
