"""The airway's wall as a triangle mesh."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import open3d as o3d

from endo_pose_nav.geometry.poses import Array


@dataclass(frozen=True, eq=False)
class Surface:
    """Vertices (n, 3) in `ct`, and triangles (m, 3) that face from the lumen into the tissue."""

    vertices: Array
    triangles: Array

    @classmethod
    def facing_out(cls, vertices: Array, triangles: Array) -> "Surface":
        """The surface of a mesh that may be wound either way."""
        a, b, c = (vertices - vertices.mean(axis=0)).astype(np.float32)[triangles.T]
        outward = np.einsum("ij,ij->", a, np.cross(b, c)) > 0
        return cls(vertices.astype(np.float32), (triangles if outward else triangles[:, ::-1]).astype(np.int32, "C"))

    @cached_property
    def normals(self) -> Array:
        """Unit normals at the vertices, pointing into the tissue."""
        return np.array(self._mesh().compute_vertex_normals().vertex_normals, np.float32)

    @cached_property
    def raycasting(self) -> o3d.t.geometry.RaycastingScene:
        """Open3D's search structure, for `Scene`. It is built at its first use."""
        scene = o3d.t.geometry.RaycastingScene(nthreads=1)
        scene.add_triangles(self.vertices, self.triangles.astype(np.uint32))
        return scene

    def __reduce__(self) -> tuple[type, tuple[Array, Array]]:
        return Surface, (self.vertices, self.triangles)  # what is cached cannot all be pickled

    @cached_property
    def hash(self) -> str:
        """Tells one patient's airway from another's. Users' files hold it, so loading must keep giving the same."""
        return hashlib.sha256(self.vertices.tobytes() + self.triangles.tobytes()).hexdigest()[:16]

    def widened(self, offset: Array | float) -> "Surface":
        """The wall moved into the tissue by one distance, or by one (n, 1) for each vertex."""
        return Surface((self.vertices + offset * self.normals).astype(np.float32), self.triangles)

    def simplified(self, triangles: int) -> "Surface":
        """A coarser surface of about that many triangles, for display."""
        if len(self.triangles) <= triangles:
            return self
        mesh = self._mesh()
        mesh = mesh.simplify_vertex_clustering(np.sqrt(2.5 * mesh.get_surface_area() / triangles))
        return Surface(np.array(mesh.vertices, np.float32), np.array(mesh.triangles, np.int32))

    def _mesh(self) -> o3d.geometry.TriangleMesh:
        vertices = o3d.utility.Vector3dVector(self.vertices.astype(float))
        return o3d.geometry.TriangleMesh(vertices, o3d.utility.Vector3iVector(self.triangles))
