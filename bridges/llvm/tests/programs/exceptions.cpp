// Values that live across calls that unwind.
#include "pressure.h"

struct Guard {
  long value;
  ~Guard();
};
long risky(long);

long catches(volatile long *many, double scale) {
  EACH(LOAD)
  for (int round = 0; round < live0; round++) {
    try {
      Guard guard{live1};
      live2 = risky(live3);
      live4 += risky(live2) * scale;
    } catch (int code) {
      live5 += code + live2;
    } catch (...) {
      live6 = live4 * scale;
      throw;
    }
  }
  EACH(STORE)
  return live7;
}
