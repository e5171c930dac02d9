/** For an event or a failure that needs no action. */
export const ignore = (): void => {};
