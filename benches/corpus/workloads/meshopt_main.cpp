// Reorders, simplifies and encodes a bumpy grid of triangles.
#include "meshoptimizer.h"
#include "sample.h"
#include <vector>

template <class T> static void report(const char *step, const std::vector<T> &data) {
  printf("%s: %zu, checksum %08x\n", step, data.size(),
         checksum(data.data(), data.size() * sizeof(T)));
}

int main() {
  constexpr unsigned side = 160, count = side * side, stride = 3 * sizeof(float);
  std::vector<float> points;
  std::vector<unsigned> mesh;
  for (unsigned at = 0; at < count; at++) {
    points.insert(points.end(), {float(at % side), float(at / side), next_random() % 64 / 64.f});
    if (at % side && at / side)
      mesh.insert(mesh.end(), {at, at - 1, at - side, at - 1, at - side - 1, at - side});
  }
  meshopt_optimizeVertexCache(mesh.data(), mesh.data(), mesh.size(), count);
  meshopt_optimizeOverdraw(mesh.data(), mesh.data(), mesh.size(), points.data(), count, stride, 1.05f);
  report("reordered", mesh);
  mesh.resize(meshopt_simplify(mesh.data(), mesh.data(), mesh.size(), points.data(), count, stride,
                               mesh.size() / 30 * 3, 0.1f));
  report("simplified", mesh);
  std::vector<unsigned char> packed(meshopt_encodeVertexBufferBound(count, stride));
  packed.resize(meshopt_encodeVertexBuffer(packed.data(), packed.size(), points.data(), count, stride));
  report("encoded", packed);
  if (meshopt_decodeVertexBuffer(points.data(), count, stride, packed.data(), packed.size()))
    return 1;
  report("decoded", points);
}
