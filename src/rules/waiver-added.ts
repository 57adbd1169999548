import { positionOfKey } from '../project/read-config.js';
import type { CalloutRule, Fault } from './rule.js';

export const waiverAdded: CalloutRule = (base, head) =>
  head.waivers.flatMap(({ rule, query, reason }, index): Fault[] => {
    if (base.waivers.some((each) => each.rule === rule && (each.query ?? query) === query)) return [];
    const cause = `${rule} is now waived for ${query ?? 'every statement'}`;
    return [
      {
        rule: 'waiver-added',
        severity: 'warning',
        query: query ?? null,
        cause,
        message: `${cause}, and so fails no check from here on. The reason given is: ${reason}`,
        help: 'make sure that the reviewer agrees',
        ...positionOfKey(head, ['waive', index]),
      },
    ];
  });
