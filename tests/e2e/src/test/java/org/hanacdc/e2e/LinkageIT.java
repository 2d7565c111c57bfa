package org.hanacdc.e2e;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.File;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.util.Set;
import java.util.TreeSet;
import java.util.jar.JarEntry;
import java.util.jar.JarFile;
import org.apache.flink.shaded.asm9.org.objectweb.asm.ClassReader;
import org.apache.flink.shaded.asm9.org.objectweb.asm.tree.AbstractInsnNode;
import org.apache.flink.shaded.asm9.org.objectweb.asm.tree.ClassNode;
import org.apache.flink.shaded.asm9.org.objectweb.asm.tree.FieldInsnNode;
import org.apache.flink.shaded.asm9.org.objectweb.asm.tree.MethodInsnNode;
import org.apache.flink.shaded.asm9.org.objectweb.asm.tree.MethodNode;
import org.hanacdc.flink.source.HanaSource;
import org.junit.jupiter.api.Test;

/** The jar is compiled against one Flink and runs on others, even on paths that no test takes. */
class LinkageIT {
    @Test
    void everyMemberOfFlinkThatTheJarUsesExistsInThisFlink() throws Exception {
        Set<String> missing = new TreeSet<>();
        int uses = 0;
        File file =
                new File(
                        HanaSource.class
                                .getProtectionDomain()
                                .getCodeSource()
                                .getLocation()
                                .toURI());
        try (JarFile jar = new JarFile(file)) {
            for (JarEntry entry : jar.stream().filter(LinkageIT::isForEveryFlink).toList()) {
                ClassNode type = new ClassNode();
                new ClassReader(jar.getInputStream(entry)).accept(type, 0);
                for (MethodNode method : type.methods) {
                    for (AbstractInsnNode step : method.instructions) {
                        uses++;
                        if (step instanceof MethodInsnNode call
                                && !exists(call.owner, call.name, call.desc)) {
                            missing.add(call.owner + "." + call.name + call.desc);
                        } else if (step instanceof FieldInsnNode field
                                && !exists(field.owner, field.name, field.desc)) {
                            missing.add(field.owner + "." + field.name);
                        }
                    }
                }
            }
        }
        assertThat(uses).isPositive();
        assertThat(missing).isEmpty();
    }

    @Test
    void noticesAnotherReturnType() {
        assertThat(exists("org/apache/flink/types/Row", "getArity", "()I")).isTrue();
        assertThat(exists("org/apache/flink/types/Row", "getArity", "()J")).isFalse();
    }

    private static boolean isForEveryFlink(JarEntry entry) {
        return entry.getName().endsWith(".class")
                && !entry.getName().contains("HanaCdcSourceFunction");
    }

    private static boolean exists(String owner, String name, String descriptor) {
        if (!owner.startsWith("org/apache/flink/")) {
            return true;
        }
        try {
            Class<?> type =
                    Class.forName(owner.replace('/', '.'), false, LinkageIT.class.getClassLoader());
            if (!descriptor.startsWith("(")) {
                return type.getField(name).getType().descriptorString().equals(descriptor);
            }
            MethodType signature =
                    MethodType.fromMethodDescriptorString(descriptor, type.getClassLoader());
            if (name.equals("<init>")) {
                return type.getDeclaredConstructor(signature.parameterArray()) != null;
            }
            return type.getMethod(name, signature.parameterArray()).getReturnType()
                            == signature.returnType()
                    || MethodHandles.publicLookup().findVirtual(type, name, signature) != null;
        } catch (ReflectiveOperationException | TypeNotPresentException e) {
            return false;
        }
    }
}
