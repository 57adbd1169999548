export const EXIT = {
  fine: 0,
  /** It measured, and the answer is no. */
  no: 1,
  couldNotMeasure: 2,
} as const;
